/* Between the scanner and the grammar: the tokens whose meaning depends on where they stand, and the values of
 * literals. */
#include "grammar.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *text;
    int kind;
} keyword;

static const keyword declaration_words[] = {
    {"kernel", TOKEN_KERNEL}, {"dim", TOKEN_DIM},       {"const", TOKEN_CONST},         {"input", TOKEN_INPUT},
    {"inout", TOKEN_INOUT},   {"output", TOKEN_OUTPUT}, {"tolerance", TOKEN_TOLERANCE}, {"fuse", TOKEN_FUSE},
    {"stage", TOKEN_STAGE},   {"fn", TOKEN_FN},         {"parallel", TOKEN_PARALLEL},
};
static const keyword dim_words[] = {{"step", TOKEN_STEP}, {"sweep", TOKEN_SWEEP}, {"assumed", TOKEN_ASSUMED}};
static const keyword tensor_words[] = {{"stride", TOKEN_STRIDE}, {"layout", TOKEN_LAYOUT}, {"unique", TOKEN_UNIQUE}};

const char *pto_intern_name(ptoc_context *context, const char *text, size_t length)
{
    return ptoc_intern(context, ptoc_copy_string(context, text, length), length + 1);
}

pto_node *pto_new_node(pto_parser *parser, pto_node node)
{
    pto_node *copy = ptoc_new(parser->context, pto_node);
    *copy = node;
    return copy;
}

void pto_advance(pto_parser *parser, int length)
{
    parser->scanned = (pto_token){.text = parser->cursor, .length = length, .location = parser->cursor_location};
    parser->cursor += length;
    parser->cursor_location.column += length;
    if (parser->cursor[-1] == '\n') {
        parser->cursor_location.line++;
        parser->cursor_location.column = 1;
    }
}

static pto_node *literal_node(pto_parser *parser, pto_node_kind kind)
{
    return pto_new_node(parser, (pto_node){.kind = kind, .location = parser->current.location});
}

static pto_node *name_node(pto_parser *parser)
{
    pto_node *node = literal_node(parser, PTO_NODE_NAME);
    node->text = pto_intern_name(parser->context, parser->current.text, (size_t)parser->current.length);
    return node;
}

static const char *without_underscores(const pto_parser *parser)
{
    char *digits = ptoc_new_array(parser->context, char, parser->current.length + 1);
    for (int from = 0, to = 0; from < parser->current.length; from++)
        if (parser->current.text[from] != '_')
            digits[to++] = parser->current.text[from];
    return digits;
}

static pto_node *integer_node(pto_parser *parser)
{
    const char *digits = without_underscores(parser);
    int prefix = tolower(digits[1]);
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    pto_node *node = literal_node(parser, PTO_NODE_INTEGER);
    errno = 0;
    node->integer = strtoull(base == 10 ? digits : digits + 2, NULL, base);
    if (errno == ERANGE)
        pto_syntax_error(parser, node->location, "this integer does not fit in 64 bits");
    return node;
}

static pto_node *real_node(pto_parser *parser)
{
    pto_node *node = literal_node(parser, PTO_NODE_REAL);
    node->real = strtod(without_underscores(parser), NULL);
    return node;
}

static pto_node *string_node(pto_parser *parser)
{
    static const char escapes[] = "nt\\'\"";
    static const char meanings[] = "\n\t\\'\"";
    pto_node *node = literal_node(parser, PTO_NODE_STRING);
    char *text = ptoc_new_array(parser->context, char, parser->current.length);
    size_t length = 0;
    for (const char *at = parser->current.text + 1; at < parser->current.text + parser->current.length - 1;) {
        const char *escape = *at == '\\' ? strchr(escapes, at[1]) : NULL;
        uint32_t code = 0;
        int bytes = pto_decode_utf8(at, &code);
        if (!bytes) {
            pto_syntax_error(parser, node->location, "this string is not UTF-8; save the file as UTF-8");
            break;
        }
        memcpy(text + length, escape ? &meanings[escape - escapes] : at, (size_t)bytes);
        length += (size_t)bytes;
        at += escape ? 2 : bytes;
    }
    node->text = pto_intern_name(parser->context, text, length);
    return node;
}

static pto_operator augmented_operator(const pto_token *token)
{
    static const char signs[] = "+-*/%@&|^";
    static const pto_operator operators[] = {PTO_ADD,    PTO_SUBTRACT, PTO_MULTIPLY, PTO_DIVIDE, PTO_MODULO,
                                             PTO_MATMUL, PTO_BIT_AND,  PTO_BIT_OR,   PTO_BIT_XOR};
    if (token->text[0] == '<' || token->text[0] == '>')
        return token->text[0] == '<' ? PTO_SHIFT_LEFT : PTO_SHIFT_RIGHT;
    if (token->length == 3)
        return token->text[0] == '*' ? PTO_POWER : PTO_FLOOR_DIVIDE;
    return operators[strchr(signs, token->text[0]) - signs];
}

bool pto_token_is(const pto_token *token, const char *text)
{
    return strlen(text) == (size_t)token->length && memcmp(token->text, text, (size_t)token->length) == 0;
}

static int keyword_or_name(const pto_token *token, const keyword *keywords, int count)
{
    for (int i = 0; i < count; i++)
        if (pto_token_is(token, keywords[i].text))
            return keywords[i].kind;
    return TOKEN_NAME;
}

static bool starts_statement(int previous)
{
    return previous == TOKEN_NEWLINE || previous == ';' || previous == '{';
}

static bool ends_operand(int kind)
{
    return kind == TOKEN_NAME || kind == TOKEN_INTEGER || kind == TOKEN_REAL || kind == ')' || kind == ']';
}

static bool name_follows(const char *text)
{
    for (uint32_t code = 0;; text += pto_decode_utf8(text, &code)) {
        if (!pto_decode_utf8(text, &code))
            return false;
        if (code != ' ' && code != '\t' && code != 0xA0 && code != 0x3000)
            return code >= 0x80 || code == '_' || isalpha((int)code);
    }
}

static int classify_word(const pto_parser *parser)
{
    if (starts_statement(parser->current.kind) && name_follows(parser->cursor))
        return keyword_or_name(&parser->scanned, declaration_words, PTOC_COUNT(declaration_words));
    if (parser->opening.kind == TOKEN_DIM && ends_operand(parser->current.kind))
        return keyword_or_name(&parser->scanned, dim_words, PTOC_COUNT(dim_words));
    int opening = parser->opening.kind;
    if ((opening == TOKEN_INPUT || opening == TOKEN_INOUT || opening == TOKEN_OUTPUT) &&
        ends_operand(parser->current.kind))
        return keyword_or_name(&parser->scanned, tensor_words, PTOC_COUNT(tensor_words));
    return TOKEN_NAME;
}

static int next_kind(pto_parser *parser)
{
    for (;;) {
        int kind = parser->error_count < PTO_MAX_ERRORS ? pto_scan(parser->scanner) : TOKEN_YYEOF;
        if (kind == TOKEN_NAME)
            return classify_word(parser);
        if (kind != TOKEN_NEWLINE || (!parser->brackets.count && parser->current.kind != TOKEN_NEWLINE))
            return kind;
    }
}

/* The bracket is counted only once the grammar has taken it, so that an error can still name the one it fails to
 * close. */
static void track_brackets(pto_parser *parser, pto_token taken)
{
    if (taken.kind == '(' || taken.kind == '[') {
        ptoc_push(parser->context, &parser->brackets, taken);
        if (parser->brackets.count > PTO_MAX_BRACKETS)
            ptoc_abandon(parser->context, taken.location, "brackets nest deeper than the limit of %d",
                         PTO_MAX_BRACKETS);
    } else if ((taken.kind == ')' || taken.kind == ']') && parser->brackets.count) {
        parser->brackets.count--;
    } else if (taken.kind == '{') {
        ptoc_push(parser->context, &parser->braces, taken);
    } else if (taken.kind == '}' && parser->braces.count) {
        parser->braces.count--;
    }
}

int pto_yylex(PTO_YYSTYPE *value, ptoc_location *location, pto_parser *parser)
{
    track_brackets(parser, parser->current);
    int kind = next_kind(parser);
    parser->previous = parser->current;
    parser->current = parser->scanned;
    parser->current.kind = kind;
    if (starts_statement(parser->previous.kind))
        parser->opening = parser->current;

    *location = parser->current.location;
    if (kind == TOKEN_NAME)
        value->TOKEN_NAME = name_node(parser);
    else if (kind == TOKEN_INTEGER)
        value->TOKEN_INTEGER = integer_node(parser);
    else if (kind == TOKEN_REAL)
        value->TOKEN_REAL = real_node(parser);
    else if (kind == TOKEN_STRING)
        value->TOKEN_STRING = string_node(parser);
    else if (kind == TOKEN_AUGMENT)
        value->TOKEN_AUGMENT = augmented_operator(&parser->current);
    return kind;
}

bool pto_parse(ptoc_context *context, const ptoc_source *source, pto_nodes *statements)
{
    pto_parser parser = {
        .context = context,
        .source = source,
        .cursor = source->text,
        .cursor_location = {source, 1, 1},
        .current = {.kind = TOKEN_NEWLINE},
    };
    pto_start_scanner(&parser);
    pto_yyparse(&parser);
    *statements = parser.statements;
    return parser.error_count == 0;
}
