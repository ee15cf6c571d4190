#include "backend/toolchain/cpp_tokens.h"

#include <ctype.h>
#include <string.h>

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

/* From a line marker such as `# 12 "file" 1 3`, in which a flag of 3 means a system header. */
static ptoc_token_origin origin_after(const char *marker, const char *end)
{
    static const char folder[] = "include/pto/";
    if (memmem(marker, (size_t)(end - marker), folder, strlen(folder)))
        return PTOC_IN_PTO_HEADER;
    const char *flags = memrchr(marker, '"', (size_t)(end - marker));
    return flags && memchr(flags, '3', (size_t)(end - flags)) ? PTOC_IN_SYSTEM_HEADER : PTOC_IN_USER_FILE;
}

ptoc_cpp_tokens ptoc_read_cpp_tokens(ptoc_context *context, const char *preprocessed)
{
    ptoc_cpp_tokens file = {context, preprocessed};
    ptoc_token_origin origin = PTOC_IN_USER_FILE;
    for (const char *at = preprocessed; *(at += strspn(at, " \t\n\r\f\v"));) {
        const char *end = end_of_token(at);
        if (at[0] == '#' && at[1] == ' ')
            origin = origin_after(at, end);
        else
            ptoc_push(context, &file.tokens, ((ptoc_token){at, (int)(end - at), origin}));
        at = end;
    }
    return file;
}

void ptoc_write_cpp_tokens(ptoc_text *output, const ptoc_cpp_tokens *file)
{
    const char *copied = file->text;
    ptoc_foreach (token, &file->tokens) {
        if (!token->replacement)
            continue;
        ptoc_print(output, "%.*s%s", (int)(token->start - copied), copied, token->replacement);
        copied = token->start + token->length;
    }
    ptoc_print(output, "%s", copied);
}

bool ptoc_token_is(const ptoc_cpp_tokens *file, int at, const char *text)
{
    if (at < 0 || at >= file->tokens.count)
        return false;
    const ptoc_token *token = &file->tokens.items[at];
    return *token->start == *text && strncmp(token->start, text, (size_t)token->length) == 0 && !text[token->length];
}

bool ptoc_token_is_among(const ptoc_cpp_tokens *file, int at, const char *const *texts)
{
    while (*texts && !ptoc_token_is(file, at, *texts))
        texts++;
    return *texts != NULL;
}

bool ptoc_token_is_word(const ptoc_cpp_tokens *file, int at)
{
    return at >= 0 && at < file->tokens.count && is_word_character(*file->tokens.items[at].start);
}

int ptoc_skip_token(const ptoc_cpp_tokens *file, int at)
{
    for (int depth = 0; at < file->tokens.count;) {
        char c = *file->tokens.items[at++].start;
        depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
        if (depth <= 0)
            break;
    }
    return at;
}

int ptoc_skip_angle_brackets(const ptoc_cpp_tokens *file, int at)
{
    for (int depth = 0; at < file->tokens.count && !ptoc_token_is(file, at, ";"); at = ptoc_skip_token(file, at)) {
        depth += ptoc_token_is(file, at, "<") - ptoc_token_is(file, at, ">");
        if (depth == 0)
            return at + 1;
    }
    return -1;
}

void ptoc_drop_tokens(ptoc_cpp_tokens *file, int first, int end)
{
    for (int at = first; at < end; at++)
        file->tokens.items[at].replacement = "";
}

void ptoc_surround_token(ptoc_cpp_tokens *file, int at, const char *before, const char *after)
{
    ptoc_token *token = &file->tokens.items[at];
    const char *text =
        token->replacement ? token->replacement : ptoc_copy_string(file->context, token->start, (size_t)token->length);
    token->replacement = ptoc_format(file->context, "%s%s%s", before, text, after);
}
