#include "backend/toolchain/rewrite_device_code.h"

#include <ctype.h>
#include <string.h>

#define IS ptoc_token_is
#define IS_ANY PTOC_TOKEN_IS_ANY

/* [aicore], [host, aicore] or [aicore, host] */
static bool is_mark(const ptoc_cpp_tokens *file, int at)
{
    return IS(file, at, "[") && IS_ANY(file, at + 1, "aicore", "host") &&
           (IS(file, at + 1, "aicore") || IS(file, at + 3, "aicore"));
}

/* The brace that opens the body of the function that is being declared at `at`, or -1. */
static int find_body(const ptoc_cpp_tokens *file, int at)
{
    bool has_initialisers = false;
    for (; at < file->tokens.count && !IS(file, at, ";"); at = ptoc_skip_token(file, at)) {
        has_initialisers |= IS(file, at, ":") && IS(file, at - 1, ")");
        if (IS(file, at, "{") && (!has_initialisers || IS_ANY(file, at - 1, ")", "}", ".")))
            return at;
    }
    return -1;
}

typedef struct {
    int name, body; /* -1 if it has none */
    bool is_kept;
} device_function;

static void **slot_for(const ptoc_cpp_tokens *file, ptoc_map *names, int at)
{
    const ptoc_token *token = &file->tokens.items[at];
    return ptoc_map_slot(file->context, names, token->start, (size_t)token->length);
}

static device_function read_device_function(const ptoc_cpp_tokens *file, int mark)
{
    device_function function = {-1, find_body(file, mark)};
    int at = mark;
    while (at > 0 && !IS_ANY(file, at - 1, ";", "{", "}"))
        at--;
    for (; at < function.body; at = ptoc_skip_token(file, at)) {
        function.is_kept |= IS_ANY(file, at, "constexpr", "__global__");
        if (function.name < 0 && at > mark && ptoc_token_is_word(file, at) && IS(file, at + 1, "(") &&
            !IS(file, at, "__attribute__"))
            function.name = at;
    }
    return function;
}

static void note_calls(const ptoc_cpp_tokens *file, ptoc_map *called, int first, int end)
{
    for (int at = first; at < end; at++) {
        const ptoc_token *token = &file->tokens.items[at];
        if (token->origin == PTOC_IN_USER_FILE && !token->replacement && IS_ANY(file, at + 1, "(", "<"))
            *slot_for(file, called, at) = called;
    }
}

/* A body may name what only a core's pass declares. One that host code calls, by its name, is kept all the same. */
static void drop_device_bodies(ptoc_cpp_tokens *file)
{
    PTOC_ARRAY(device_function) functions = {0};
    ptoc_map called = {0};
    for (int at = 0; at < file->tokens.count; at++) {
        if (!is_mark(file, at) || !IS(file, at + 2, "]") || file->tokens.items[at].replacement) {
            note_calls(file, &called, at, at + 1);
            continue;
        }
        device_function function = read_device_function(file, at);
        if (function.body >= 0)
            ptoc_push(file->context, &functions, function);
        while (at < file->tokens.count && at != function.body && !IS(file, at, ";"))
            at = ptoc_skip_token(file, at);
        at = ptoc_skip_token(file, at) - 1;
    }
    /* A function mostly calls earlier ones. */
    for (int i = functions.count - 1; i >= 0; i--) {
        const device_function *function = &functions.items[i];
        int end = ptoc_skip_token(file, function->body) - 1;
        if (function->is_kept || (function->name >= 0 && *slot_for(file, &called, function->name))) {
            note_calls(file, &called, function->body, end);
            continue;
        }
        ptoc_drop_tokens(file, function->body + 1, end);
        ptoc_surround_token(file, function->body, "", " __builtin_trap(); ");
    }
}

static bool names_ub(const ptoc_cpp_tokens *file, int first, int end)
{
    while (first < end && !IS(file, first, "__ubuf__"))
        first = ptoc_skip_token(file, first);
    return first < end;
}

/* Of `(__ubuf__ T *)`, which may also be a list of parameters or what sizeof is applied to. */
static bool is_cast_to_ub(const ptoc_cpp_tokens *file, int open)
{
    if (!IS(file, open + 1, "__ubuf__") && !(IS(file, open + 2, "__ubuf__") && ptoc_token_is_word(file, open + 1)))
        return false;
    int after = ptoc_skip_token(file, open);
    return IS(file, after - 2, "*") && (!ptoc_token_is_word(file, open - 1) || IS(file, open - 1, "return")) &&
           (ptoc_token_is_word(file, after) || IS_ANY(file, after, "(", "&", ":")) &&
           !IS_ANY(file, after, "const", "noexcept");
}

/* A type without a `*` may be a library's name for a pointer into UB. */
static bool may_reinterpret_as_ub(const ptoc_cpp_tokens *file, int keyword)
{
    int after = ptoc_skip_angle_brackets(file, keyword + 1);
    return after > 0 && (names_ub(file, keyword + 2, after) || !IS_ANY(file, after - 2, "*", "&"));
}

/* `struct name<__gm__ T>` must stay distinct from its primary template. */
static bool specialises_on_address_space(const ptoc_cpp_tokens *file, int at)
{
    return IS(file, at - 3, "struct") && IS(file, at - 1, "<") && IS(file, at + 2, ">");
}

/* bisheng lets `uint32_t get_block_idx();` stand beside its own, which returns another type. */
static bool redeclares_built_in(const ptoc_cpp_tokens *file, int at)
{
    return IS(file, at, "get_block_idx") && IS(file, at - 1, "uint32_t") && IS(file, at + 3, ";");
}

/* Kernels use the chip's assembly to profile themselves: `asm volatile("MOV %0, SYS_CNT" : "+l"(x))` reads the clock,
 * and the same with PC an address to warm the instruction cache from. Any other is left for the assembler to refuse. */
static void rewrite_assembly(ptoc_cpp_tokens *file, int keyword)
{
    static const char *const values[][2] = {{"\"MOV %0, SYS_CNT", " = get_sys_cnt()"}, {"\"MOV %0, PC", " = 0"}};
    int open = keyword + 1 + IS_ANY(file, keyword + 1, "volatile", "__volatile__"), output = open + 4;
    int close = ptoc_skip_token(file, output);
    if (!IS(file, open, "(") || !IS(file, open + 2, ":") || !IS(file, output, "(") || !IS(file, close, ")"))
        return;
    for (int i = 0; i < PTOC_COUNT(values); i++) {
        if (strncmp(file->tokens.items[open + 1].start, values[i][0], strlen(values[i][0])) == 0) {
            ptoc_drop_tokens(file, keyword, output);
            file->tokens.items[close].replacement = values[i][1];
        }
    }
}

void ptoc_rewrite_device_code(ptoc_cpp_tokens *file, bool is_host_pass)
{
    if (is_host_pass)
        drop_device_bodies(file);
    bool has_prelude = false; /* which declares what the casts become */
    for (int at = 0; at < file->tokens.count; at++) {
        ptoc_token *token = &file->tokens.items[at];
        if (token->replacement)
            continue;
        bool makes_pointers = has_prelude && !is_host_pass;
        if (is_mark(file, at)) {
            ptoc_drop_tokens(file, at, ptoc_skip_token(file, at));
        } else if (IS_ANY(file, at, "__ubuf__", "__gm__")) {
            token->replacement = specialises_on_address_space(file, at) ? "volatile" : "";
        } else if (redeclares_built_in(file, at)) {
            ptoc_drop_tokens(file, at - 1, at + 3);
        } else if (IS_ANY(file, at, "asm", "__asm__")) {
            rewrite_assembly(file, at);
        } else if (IS(file, at, "always_inline") && token->origin != PTOC_IN_SYSTEM_HEADER) {
            token->replacement = "unused"; /* inlining all of a library only slows the build */
        } else if (makes_pointers && IS(file, at, "(") && is_cast_to_ub(file, at)) {
            ptoc_surround_token(file, ptoc_skip_token(file, at) - 1, "", "(::ptoc_sim::OnChip)");
        } else if (makes_pointers && token->origin != PTOC_IN_SYSTEM_HEADER && IS(file, at, "reinterpret_cast") &&
                   may_reinterpret_as_ub(file, at)) {
            token->replacement = "::ptoc_sim::reinterpret";
        }
        has_prelude |= IS(file, at, "LibraryCall");
    }
}

/* PTO writes its instructions in capitals. */
static bool is_in_capitals(const ptoc_token *token)
{
    int length = 0;
    while (isupper((unsigned char)token->start[length]) ||
           (length && (isdigit((unsigned char)token->start[length]) || token->start[length] == '_')))
        length++;
    return length == token->length && length > 2;
}

static void mark_call(ptoc_cpp_tokens *file, int name)
{
    int first = name, open = IS(file, name + 1, "<") ? ptoc_skip_angle_brackets(file, name + 1) : name + 1;
    while (IS(file, first - 1, ":") && IS(file, first - 2, ":"))
        first -= 2 + (ptoc_token_is_word(file, first - 3) && !IS_ANY(file, first - 3, "return", "else", "do"));
    /* Anywhere else the name is being declared, or is that of a member. */
    if (!IS(file, open, "(") || !IS_ANY(file, first - 1, ";", "{", "}", ")", ":", "=", "return", "else", "do"))
        return;
    ptoc_surround_token(file, first, "(::ptoc_sim::LibraryCall(), ", "");
    ptoc_surround_token(file, ptoc_skip_token(file, open) - 1, "", ")");
}

void ptoc_mark_library_calls(ptoc_cpp_tokens *file)
{
    ptoc_map instructions = {0};
    for (int at = 0; at < file->tokens.count; at++) {
        const ptoc_token *token = &file->tokens.items[at];
        if (token->origin == PTOC_IN_PTO_HEADER && is_in_capitals(token) && IS(file, at + 1, "("))
            *slot_for(file, &instructions, at) = file;
        if (token->origin != PTOC_IN_USER_FILE || token->replacement)
            continue;
        if (is_in_capitals(token) && *slot_for(file, &instructions, at))
            mark_call(file, at);
        else if (IS_ANY(file, at, "GetValue", "SetValue") && IS_ANY(file, at - 1, ".", ">") && IS(file, at + 1, "(") &&
                 !IS(file, at + 2, ")"))
            ptoc_surround_token(file, at + 1, "", "::ptoc_sim::element_access() + ");
    }
}
