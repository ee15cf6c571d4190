/* The text has been preprocessed, so there are no comments or macros, and matching brackets is all the parsing that
 * is needed. runtime/pto/include/pto/sim/cce.hpp shows what the results mean. */
#include "backend/rewrite_launches.h"

#include <ctype.h>
#include <string.h>

/* A word, a literal, a pragma or one character of punctuation. Line markers count as white space. */
typedef struct {
    const char *start;
    int length;
    const char *replacement; /* or NULL */
} token;

typedef struct {
    ptoc_context *context;
    PTOC_ARRAY(token) tokens;
} rewriter;

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static const char *end_of_quoted(const char *start)
{
    const char *at = start + 1;
    for (; *at && *at != *start && *at != '\n'; at++)
        at += at[0] == '\\' && at[1];
    return at + (*at == *start);
}

static const char *end_of_raw_string(const char *quote)
{
    size_t length = strcspn(quote + 1, "(");
    for (const char *at = strchr(quote, ')'); at; at = strchr(at + 1, ')'))
        if (strncmp(at + 1, quote + 1, length) == 0 && at[length + 1] == '"')
            return at + length + 2;
    return quote + 1;
}

static const char *end_of_token(const char *start)
{
    if (*start == '"' || *start == '\'')
        return end_of_quoted(start);
    if (*start == '#')
        return start + strcspn(start, "\n");
    const char *at = start;
    while (is_word_character(*at) || (*at == '\'' && isdigit((unsigned char)*start)))
        at++;
    if (at > start && *at == '"' && at[-1] == 'R' && at - start <= (int)strlen("u8R"))
        return end_of_raw_string(at);
    return at > start ? at : start + 1;
}

static void read_tokens(rewriter *r, const char *text)
{
    for (const char *at = text; *(at += strspn(at, " \t\n\r\f\v"));) {
        const char *end = end_of_token(at);
        if (at[0] != '#' || at[1] != ' ')
            ptoc_push(r->context, &r->tokens, (token){.start = at, .length = (int)(end - at)});
        at = end;
    }
}

static bool is(const rewriter *r, int at, const char *text)
{
    if (at < 0 || at >= r->tokens.count)
        return false;
    const token *t = &r->tokens.items[at];
    return strncmp(t->start, text, (size_t)t->length) == 0 && !text[t->length];
}

static bool is_any(const rewriter *r, int at, const char *const *texts)
{
    while (*texts && !is(r, at, *texts))
        texts++;
    return *texts != NULL;
}
#define IS_ANY(r, at, ...) is_any(r, at, (const char *const[]){__VA_ARGS__, NULL})

static bool is_thrice(const rewriter *r, int at, const char *text)
{
    return is(r, at, text) && is(r, at + 1, text) && is(r, at + 2, text);
}

/* The token after the one at `at`, or after the brackets that it opens. */
static int skip(const rewriter *r, int at)
{
    for (int depth = 0; at < r->tokens.count;) {
        char c = *r->tokens.items[at++].start;
        depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
        if (depth <= 0)
            break;
    }
    return at;
}

static void drop(rewriter *r, int first, int end)
{
    for (int at = first; at < end; at++)
        r->tokens.items[at].replacement = "";
}

static const char *on_one_line(const rewriter *r, int first, int end)
{
    ptoc_text text = {.context = r->context};
    for (const token *t = &r->tokens.items[first]; t < &r->tokens.items[end]; t++)
        ptoc_print(&text, "%.*s%s", t->length, t->start, t->start + t->length == t[1].start ? "" : " ");
    return ptoc_text_string(&text);
}

static void rewrite_launch(rewriter *r, int open)
{
    int close = open + 3;
    while (close < r->tokens.count && !is(r, close, ";") && !(is_thrice(r, close, ">") && is(r, close + 3, "(")))
        close = skip(r, close);
    if (!is(r, close, ">"))
        return;
    const char *launch = ptoc_format(r->context, "), ::ptoc_sim::launch(%s)", on_one_line(r, open + 3, close));
    drop(r, open, close + 3);
    r->tokens.items[skip(r, close + 3) - 1].replacement = launch;
}

/* The token that names the parameter in [first, end), or -1. */
static int parameter_name(const rewriter *r, int first, int end)
{
    int name = first;
    for (int at = first; at < end && !is(r, at, "="); at = skip(r, at))
        if (!IS_ANY(r, at, "[", "(", "__attribute__"))
            name = at;
    while (first < name && IS_ANY(r, first, "const", "volatile", "struct", "enum", "typename"))
        first++;
    bool is_part_of_type = name == first || !is_word_character(*r->tokens.items[name].start) || is(r, name - 1, ":") ||
                           IS_ANY(r, name, "const", "volatile", "__restrict", "__restrict__", "char", "short", "int",
                                  "long", "unsigned", "double");
    return is_part_of_type ? -1 : name;
}

/* A lambda's capture list for the parameters in the brackets at `open`. */
static const char *captures(const rewriter *r, int open)
{
    ptoc_text text = {.context = r->context};
    int close = skip(r, open) - 1, angle_depth = 0;
    for (int first = open + 1, at = first; at <= close; at = skip(r, at)) {
        angle_depth += is(r, at, "<") - is(r, at, ">");
        if (at < close && (angle_depth > 0 || !is(r, at, ",")))
            continue;
        int name = parameter_name(r, first, at);
        if (name >= 0)
            ptoc_print(&text, "%s%.*s%s", text.length ? ", " : "", r->tokens.items[name].length,
                       r->tokens.items[name].start, is(r, name - 1, ".") ? "..." : "");
        first = at + 1;
    }
    return ptoc_text_string(&text);
}

static void rewrite_kernel(rewriter *r, int mark, bool is_host_pass)
{
    drop(r, mark, mark + 1);
    int parameters = -1, body = mark;
    for (; body < r->tokens.count && !IS_ANY(r, body, "{", ";"); body = skip(r, body))
        if (is(r, body, "(") && !IS_ANY(r, body - 1, "__attribute__", "noexcept"))
            parameters = body;
    int end = skip(r, body) - 1;
    if (parameters < 0 || !is(r, body, "{") || !is(r, end, "}"))
        return;
    if (is_host_pass)
        drop(r, body, end);
    r->tokens.items[body].replacement =
        ptoc_format(r->context, "{ struct ptoc_kernel {}; ::ptoc_sim::enter<ptoc_kernel>(__func__, [%s]() mutable {",
                    captures(r, parameters));
    r->tokens.items[end].replacement = "}); }";
}

void ptoc_rewrite_launches(ptoc_text *output, const char *preprocessed, bool is_host_pass)
{
    rewriter r = {.context = output->context};
    read_tokens(&r, preprocessed);
    for (int at = 0; at < r.tokens.count; at++) {
        if (r.tokens.items[at].replacement)
            continue;
        if (is(&r, at, "__global__"))
            rewrite_kernel(&r, at, is_host_pass);
        else if (is(&r, at, "[") && IS_ANY(&r, at + 1, "aicore", "host") && is(&r, skip(&r, at) - 2, "aicore"))
            drop(&r, at, skip(&r, at));
        else if (is_thrice(&r, at, "<") && !is(&r, at - 1, "operator"))
            rewrite_launch(&r, at);
    }

    const char *copied = preprocessed;
    ptoc_foreach (t, &r.tokens) {
        if (!t->replacement)
            continue;
        ptoc_print(output, "%.*s%s", (int)(t->start - copied), copied, t->replacement);
        copied = t->start + t->length;
    }
    ptoc_print(output, "%s", copied);
}
