/* What the scanner and the grammar share. Tokens are named by the grammar's generated header. */
#ifndef PTOC_FRONTEND_PTO_PARSER_H
#define PTOC_FRONTEND_PTO_PARSER_H

#include "frontend/pto/syntax.h"

typedef struct {
    int kind;
    const char *text; /* in the source */
    int length;
    ptoc_location location;
} pto_token;

typedef struct {
    ptoc_context *context;
    const ptoc_source *source;
    void *scanner;
    pto_nodes statements;

    const char *cursor; /* the first byte not yet scanned */
    ptoc_location cursor_location;
    pto_token scanned;                      /* the latest match, which may be white space */
    pto_token current, previous;            /* as handed to the grammar */
    pto_token opening;                      /* the first of the current statement */
    PTOC_ARRAY(pto_token) brackets, braces; /* those still open */

    int error_count;
    int error_line; /* of the latest error: one a line is enough */
} pto_parser;

/* The scanner: the next token's kind, before its context is considered. */
void pto_start_scanner(pto_parser *parser);
int pto_scan(void *scanner);
void pto_advance(pto_parser *parser, int length);

void pto_syntax_error(pto_parser *parser, ptoc_location where, const char *format, ...) PTOC_PRINTF(3, 4);

/* Reports the current token. */
void pto_unexpected_token(pto_parser *parser, const char *expected);

/* Reports the scanned character. Returns the ASCII one that it resembles, or 0. */
char pto_stray_character(pto_parser *parser);

bool pto_token_is(const pto_token *token, const char *text);
pto_node *pto_new_node(pto_parser *parser, pto_node node);

/* The bytes of the character at `text`, or 0 if they are not UTF-8. */
int pto_decode_utf8(const char *text, uint32_t *code);

#endif
