/* A preprocessed C++ file as tokens that can be replaced, with every line kept where it is. There are no comments or
 * macros left, so matching brackets is all the parsing that the rewriters need. */
#ifndef PTOC_BACKEND_TOOLCHAIN_CPP_TOKENS_H
#define PTOC_BACKEND_TOOLCHAIN_CPP_TOKENS_H

#include "ptoc/context.h"

typedef enum { PTOC_IN_USER_FILE, PTOC_IN_PTO_HEADER, PTOC_IN_SYSTEM_HEADER } ptoc_token_origin;

/* A word, a literal, a pragma or one character of punctuation. Line markers count as white space. */
typedef struct {
    const char *start;
    int length;
    ptoc_token_origin origin;
    const char *replacement; /* or NULL */
} ptoc_token;

typedef struct {
    ptoc_context *context;
    const char *text;
    PTOC_ARRAY(ptoc_token) tokens;
} ptoc_cpp_tokens;

ptoc_cpp_tokens ptoc_read_cpp_tokens(ptoc_context *context, const char *preprocessed);
void ptoc_write_cpp_tokens(ptoc_text *output, const ptoc_cpp_tokens *file);

/* These take any index, and are false outside the file. */
bool ptoc_token_is(const ptoc_cpp_tokens *file, int at, const char *text);
bool ptoc_token_is_among(const ptoc_cpp_tokens *file, int at, const char *const *texts);
#define PTOC_TOKEN_IS_ANY(file, at, ...) ptoc_token_is_among(file, at, (const char *const[]){__VA_ARGS__, NULL})
bool ptoc_token_is_word(const ptoc_cpp_tokens *file, int at); /* or a number */

/* The token after the one at `at`, or after the brackets that it opens. */
int ptoc_skip_token(const ptoc_cpp_tokens *file, int at);
/* The token after the angle brackets that open at `at`, or -1 if the statement ends first. */
int ptoc_skip_angle_brackets(const ptoc_cpp_tokens *file, int at);

void ptoc_drop_tokens(ptoc_cpp_tokens *file, int first, int end);
void ptoc_surround_token(ptoc_cpp_tokens *file, int at, const char *before, const char *after);

#endif
