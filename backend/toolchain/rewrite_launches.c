/* runtime/pto/include/pto/sim/cce.hpp shows what the results mean. */
#include "backend/toolchain/rewrite_launches.h"

#define IS ptoc_token_is
#define IS_ANY PTOC_TOKEN_IS_ANY

static bool is_thrice(const ptoc_cpp_tokens *file, int at, const char *text)
{
    return IS(file, at, text) && IS(file, at + 1, text) && IS(file, at + 2, text);
}

static const char *on_one_line(const ptoc_cpp_tokens *file, int first, int end)
{
    ptoc_text text = {.context = file->context};
    for (const ptoc_token *t = &file->tokens.items[first]; t < &file->tokens.items[end]; t++)
        ptoc_print(&text, "%.*s%s", t->length, t->start, t->start + t->length == t[1].start ? "" : " ");
    return ptoc_text_string(&text);
}

static void rewrite_launch(ptoc_cpp_tokens *file, int open)
{
    int close = open + 3;
    while (close < file->tokens.count && !IS(file, close, ";") &&
           !(is_thrice(file, close, ">") && IS(file, close + 3, "(")))
        close = ptoc_skip_token(file, close);
    if (!IS(file, close, ">"))
        return;
    const char *launch = ptoc_format(file->context, "), ::ptoc_sim::launch(%s)", on_one_line(file, open + 3, close));
    ptoc_drop_tokens(file, open, close + 3);
    file->tokens.items[ptoc_skip_token(file, close + 3) - 1].replacement = launch;
}

/* The token that names the parameter in [first, end), or -1. */
static int parameter_name(const ptoc_cpp_tokens *file, int first, int end)
{
    int name = first;
    for (int at = first; at < end && !IS(file, at, "="); at = ptoc_skip_token(file, at))
        if (!IS_ANY(file, at, "[", "(", "__attribute__"))
            name = at;
    while (first < name && IS_ANY(file, first, "const", "volatile", "struct", "enum", "typename"))
        first++;
    bool is_part_of_type = name == first || !ptoc_token_is_word(file, name) || IS(file, name - 1, ":") ||
                           IS_ANY(file, name, "const", "volatile", "__restrict", "__restrict__", "char", "short", "int",
                                  "long", "unsigned", "double");
    return is_part_of_type ? -1 : name;
}

/* A lambda's capture list for the parameters in the brackets at `open`. */
static const char *captures(const ptoc_cpp_tokens *file, int open)
{
    ptoc_text text = {.context = file->context};
    int close = ptoc_skip_token(file, open) - 1, angle_depth = 0;
    for (int first = open + 1, at = first; at <= close; at = ptoc_skip_token(file, at)) {
        angle_depth += IS(file, at, "<") - IS(file, at, ">");
        if (at < close && (angle_depth > 0 || !IS(file, at, ",")))
            continue;
        int name = parameter_name(file, first, at);
        if (name >= 0)
            ptoc_print(&text, "%s%.*s%s", text.length ? ", " : "", file->tokens.items[name].length,
                       file->tokens.items[name].start, IS(file, name - 1, ".") ? "..." : "");
        first = at + 1;
    }
    return ptoc_text_string(&text);
}

static void rewrite_kernel(ptoc_cpp_tokens *file, int mark, bool is_host_pass)
{
    ptoc_drop_tokens(file, mark, mark + 1);
    int parameters = -1, body = mark;
    for (; body < file->tokens.count && !IS_ANY(file, body, "{", ";"); body = ptoc_skip_token(file, body))
        if (IS(file, body, "(") && !IS_ANY(file, body - 1, "__attribute__", "noexcept"))
            parameters = body;
    int end = ptoc_skip_token(file, body) - 1;
    if (parameters < 0 || !IS(file, body, "{") || !IS(file, end, "}"))
        return;
    if (is_host_pass)
        ptoc_drop_tokens(file, body, end);
    file->tokens.items[body].replacement =
        ptoc_format(file->context, "{ struct ptoc_kernel {}; ::ptoc_sim::enter<ptoc_kernel>(__func__, [%s]() mutable {",
                    captures(file, parameters));
    file->tokens.items[end].replacement = "}); }";
}

void ptoc_rewrite_launches(ptoc_cpp_tokens *file, bool is_host_pass)
{
    for (int at = 0; at < file->tokens.count; at++) {
        if (file->tokens.items[at].replacement)
            continue;
        if (IS(file, at, "__global__"))
            rewrite_kernel(file, at, is_host_pass);
        else if (is_thrice(file, at, "<") && !IS(file, at - 1, "operator"))
            rewrite_launch(file, at);
    }
}
