/* What to say about text that does not parse. Most of it is Python, or was typed with a Chinese input method. */
#include "grammar.h"

#include <string.h>

void pto_syntax_error(pto_parser *parser, ptoc_location where, const char *format, ...)
{
    if (where.line == parser->error_line || parser->error_count >= PTO_MAX_ERRORS)
        return;
    ptoc_text message = {.context = parser->context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&message, format, arguments);
    va_end(arguments);
    ptoc_error(parser->context, where, "%s", ptoc_text_string(&message));
    parser->error_line = where.line;
    if (++parser->error_count == PTO_MAX_ERRORS)
        ptoc_note(parser->context, (ptoc_location){0}, "stopping after %d errors", PTO_MAX_ERRORS);
}

static char ascii_lookalike(uint32_t code)
{
    static const struct {
        uint32_t code;
        char ascii;
    } lookalikes[] = {
        {0x00D7, '*'},  {0x00F7, '/'}, {0x2013, '-'}, {0x2014, '-'}, {0x2018, '\''},
        {0x2019, '\''}, {0x201C, '"'}, {0x201D, '"'}, {0x2212, '-'}, {0x3001, ','},
        {0x3002, '.'},  {0x3010, '['}, {0x3011, ']'}, {0x300A, '<'}, {0x300B, '>'},
    };
    enum { FIRST_FULL_WIDTH = 0xFF01, LAST_FULL_WIDTH = 0xFF5E };
    if (code >= FIRST_FULL_WIDTH && code <= LAST_FULL_WIDTH)
        return (char)('!' + (code - FIRST_FULL_WIDTH));
    for (int i = 0; i < PTOC_COUNT(lookalikes); i++)
        if (lookalikes[i].code == code)
            return lookalikes[i].ascii;
    return 0;
}

char pto_stray_character(pto_parser *parser)
{
    const pto_token *token = &parser->scanned;
    uint32_t code = 0;
    int length = pto_decode_utf8(token->text, &code);
    char meant = ascii_lookalike(code);
    if (!length)
        pto_syntax_error(parser, token->location, "byte 0x%02X is not UTF-8; save the file as UTF-8",
                         (unsigned char)token->text[0]);
    else if (meant)
        pto_syntax_error(parser, token->location, "'%.*s' (U+%04X) is a %s character; write the ASCII '%c'", length,
                         token->text, code, code >= 0x3000 ? "full-width" : "typographic", meant);
    else if (code >= 0x80)
        pto_syntax_error(parser, token->location,
                         "unexpected character U+%04X; outside comments and strings, a program is ASCII", code);
    else if (code == '!')
        pto_syntax_error(parser, token->location, "unexpected '!'; to negate a mask, write '~'");
    else if (code < ' ' || code == 0x7F)
        pto_syntax_error(parser, token->location, "unexpected control character 0x%02X", code);
    else
        pto_syntax_error(parser, token->location, "unexpected character '%c'", (char)code);

    /* Going on with the bracket that was meant keeps the following lines free of false errors. */
    if (meant && strchr("()[]{},:", meant))
        return meant;
    return 0;
}

static const char *foreign_statement_advice(const pto_token *opening)
{
    static const char *const advice[][2] = {
        {"def", "a function is written 'fn name(x) = ...' or 'fn name(x) { ... }'"},
        {"import", "nothing is imported: 'torch.' and 'F.' are always understood"},
        {"from", "nothing is imported: 'torch.' and 'F.' are always understood"},
        {"class", "this looks like Python; give a PyTorch module to ptoc in a file named .py"},
        {"if", "there is no 'if' statement; use where(mask, a, b), or 'a if condition else b' on dims and consts"},
        {"while", "there is no 'while'; the one loop is 'for i in range(n) { ... }'"},
        {"//", "a comment starts with '#'"},
    };
    for (int i = 0; i < PTOC_COUNT(advice); i++)
        if (pto_token_is(opening, advice[i][0]))
            return advice[i][1];
    return NULL;
}

static bool is_comparison(int kind)
{
    return kind == '<' || kind == '>' || kind == TOKEN_EQUAL || kind == TOKEN_NOT_EQUAL || kind == TOKEN_LESS_EQUAL ||
           kind == TOKEN_GREATER_EQUAL;
}

static const char *advice_for(const pto_parser *parser)
{
    int opening = parser->opening.kind;
    int current = parser->current.kind;
    int previous = parser->previous.kind;
    if (current == ':' &&
        (opening == TOKEN_FOR || opening == TOKEN_PARALLEL || opening == TOKEN_STAGE || opening == TOKEN_FN))
        return parser->brackets.count ? "parameters have no types" : "a block stands between '{' and '}'";
    if (current == previous && (current == '&' || current == '|'))
        return "masks are combined with a single '&' or '|'";
    if (current == TOKEN_STRIDE || current == TOKEN_LAYOUT || current == TOKEN_UNIQUE)
        return "after the shape come 'stride' or 'layout', then 'unique', then '~'";
    if (current == TOKEN_FOR && parser->brackets.count)
        return "there are no comprehensions; write the elements out, or use a 'for' loop";
    if (opening == TOKEN_DIM)
        return "a dim is written 'dim K = 512' or 'dim M in 1..4096 step 1 sweep 256, 512'";
    if (opening == TOKEN_INPUT || opening == TOKEN_INOUT || opening == TOKEN_OUTPUT)
        return "a tensor is declared as in 'input x: f16[M, K]'";
    if (is_comparison(current) && previous != current && parser->previous.text != parser->opening.text &&
        (previous == TOKEN_NAME || previous == ')' || previous == ']'))
        return "comparisons do not chain, and bind less tightly than '&' and '|': write (a < b) & (b < c)";
    if (current == TOKEN_NEWLINE && previous == ')' && opening == TOKEN_NAME)
        return "nothing works in place, so a result must be assigned";
    return NULL;
}

static const char *describe_current(const pto_parser *parser)
{
    enum { LONGEST = 40 };
    const pto_token *token = &parser->current;
    if (token->kind == TOKEN_YYEOF)
        return "the end of the file";
    if (token->kind == TOKEN_NEWLINE)
        return "the end of the line";
    if (token->kind == TOKEN_STRING)
        return "a string";
    return ptoc_format(parser->context, "'%.*s'", token->length < LONGEST ? token->length : LONGEST, token->text);
}

static void report_unclosed(pto_parser *parser, const pto_token *bracket)
{
    pto_syntax_error(parser, bracket->location, "this '%c' is never closed", bracket->kind);
}

void pto_unexpected_token(pto_parser *parser, const char *expected)
{
    const pto_token *current = &parser->current;
    bool at_end = current->kind == TOKEN_YYEOF;
    bool starts_line = current->location.line > parser->previous.location.line;
    bool closes = current->kind == ')' || current->kind == ']';
    if (parser->brackets.count && (at_end || current->kind == '}' || (starts_line && !closes))) {
        report_unclosed(parser, &parser->brackets.items[parser->brackets.count - 1]);
        parser->brackets.count = 0;
        return;
    }
    if (at_end && parser->braces.count) {
        report_unclosed(parser, &parser->braces.items[parser->braces.count - 1]);
        return;
    }

    const char *foreign = foreign_statement_advice(&parser->opening);
    const char *advice = advice_for(parser);
    if (foreign)
        pto_syntax_error(parser, parser->opening.location, "%s", foreign);
    else
        pto_syntax_error(parser, current->location, "expected %s, found %s%s%s", expected, describe_current(parser),
                         advice ? "; " : "", advice ? advice : "");
}
