/* The tokens of IR text, and the pieces from which both parsers are made. */
#include "ir/expr/sizes.h"
#include "ir/text/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 200, MAX_QUOTED_TOKEN = 40 };

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *skip_digits(const char *at)
{
    while (is_digit(*at))
        at++;
    return at;
}

static const char *scan_number(const char *at, ptoc_token_kind *kind)
{
    const char *whole_end = skip_digits(at);
    at = whole_end;
    if (at[0] == '.' && is_digit(at[1]))
        at = skip_digits(at + 1);
    if (at[0] == 'e' && (is_digit(at[1]) || ((at[1] == '+' || at[1] == '-') && is_digit(at[2]))))
        at = skip_digits(at + 2);
    *kind = at == whole_end ? PTOC_TOKEN_INTEGER : PTOC_TOKEN_FLOAT;
    return at;
}

/* NULL if the line ends first. */
static const char *scan_string(const char *at)
{
    for (at++; *at && *at != '\n'; at++) {
        if (*at == '"')
            return at + 1;
        if (*at == '\\' && (at[1] == '"' || at[1] == '\\'))
            at++;
    }
    return NULL;
}

static const char *scan_token(const char *at, ptoc_token_kind *kind)
{
    static const char *const pairs[] = {"..", "//", "**", "->", "<=", ">=", "==", "!="};
    if (!*at || *at == '\n') {
        *kind = *at ? PTOC_TOKEN_NEWLINE : PTOC_TOKEN_END;
        return *at ? at + 1 : at;
    }
    if (is_digit(*at))
        return scan_number(at, kind);
    if (*at == '"') {
        *kind = PTOC_TOKEN_STRING;
        return scan_string(at);
    }
    if (ptoc_starts_word(*at)) {
        *kind = PTOC_TOKEN_WORD;
        while (ptoc_continues_word(*at))
            at++;
        return at;
    }
    *kind = PTOC_TOKEN_PUNCTUATION;
    for (int i = 0; i < PTOC_COUNT(pairs); i++)
        if (at[0] == pairs[i][0] && at[1] == pairs[i][1])
            return at + 2;
    return at + 1;
}

static void scan_next(ptoc_reader *r)
{
    const char *at = r->token.start + r->token.length;
    if (r->token.kind == PTOC_TOKEN_NEWLINE) {
        r->line++;
        r->line_start = at;
    }
    at += strspn(at, " \t\r");
    if (*at == '#')
        at += strcspn(at, "\n");

    r->token.start = at;
    r->token.location = (ptoc_location){r->module->text, r->line, (int)(at - r->line_start) + 1};
    const char *end = scan_token(at, &r->token.kind);
    if (end)
        r->token.length = (size_t)(end - at);
    else
        ptoc_fail(r, r->token.location, "the string does not end on its line");
}

void ptoc_advance(ptoc_reader *r)
{
    bool at_line_start = r->token.kind == PTOC_TOKEN_NEWLINE;
    do {
        if (r->token.kind != PTOC_TOKEN_END)
            scan_next(r);
    } while (at_line_start && r->token.kind == PTOC_TOKEN_NEWLINE);
}

ptoc_reader ptoc_open_reader(ptoc_context *context, const ptoc_source *source)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *text = source->text;
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);

    ptoc_reader r = {.context = context, .module = ptoc_new_module(context, "")};
    r.module->text = source;
    r.token = (ptoc_token){.kind = PTOC_TOKEN_NEWLINE, .start = text};
    ptoc_advance(&r);
    return r;
}

void ptoc_fail(ptoc_reader *r, ptoc_location where, const char *format, ...)
{
    if (r->failed)
        return;
    ptoc_text message = {.context = r->context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&message, format, arguments);
    va_end(arguments);
    ptoc_error(r->context, where, "%s", ptoc_text_string(&message));
    r->failed = true;
    r->token.kind = PTOC_TOKEN_END;
    r->token.length = 0;
}

void ptoc_fail_expected(ptoc_reader *r, const char *what)
{
    ptoc_token token = r->token;
    if (token.kind == PTOC_TOKEN_END || token.kind == PTOC_TOKEN_NEWLINE)
        ptoc_fail(r, token.location, "expected %s, found the end of the %s", what,
                  token.kind == PTOC_TOKEN_END ? "file" : "line");
    else if (memmem(token.start, token.length, "\xc2\xa0", 2))
        ptoc_fail(r, token.location, "expected %s, found a no-break space (U+00A0); write plain spaces", what);
    else if ((unsigned char)*token.start < ' ')
        ptoc_fail(r, token.location, "expected %s, found the control character 0x%02X", what, *token.start);
    else
        ptoc_fail(r, token.location, "expected %s, found '%.*s'", what,
                  token.length < MAX_QUOTED_TOKEN ? (int)token.length : MAX_QUOTED_TOKEN, token.start);
}

bool ptoc_looking_at(const ptoc_reader *r, const char *spelling)
{
    return (r->token.kind == PTOC_TOKEN_WORD || r->token.kind == PTOC_TOKEN_PUNCTUATION) &&
           r->token.length == strlen(spelling) && memcmp(r->token.start, spelling, r->token.length) == 0;
}

bool ptoc_accept(ptoc_reader *r, const char *spelling)
{
    if (!ptoc_looking_at(r, spelling))
        return false;
    ptoc_advance(r);
    return true;
}

void ptoc_expect(ptoc_reader *r, const char *spelling)
{
    if (!ptoc_accept(r, spelling) && !r->failed)
        ptoc_fail_expected(r, ptoc_format(r->context, "'%s'", spelling));
}

bool ptoc_enter_level(ptoc_reader *r)
{
    if (r->depth == MAX_DEPTH) {
        ptoc_fail(r, r->token.location, "nested more than %d deep", MAX_DEPTH);
        return false;
    }
    r->depth++;
    return true;
}

void ptoc_leave_level(ptoc_reader *r)
{
    r->depth--;
}

static ptoc_location read_location(ptoc_reader *r)
{
    if (r->token.kind == PTOC_TOKEN_STRING) {
        ptoc_source *source = ptoc_new(r->context, ptoc_source);
        source->path = ptoc_read_name(r);
        r->source = source;
        ptoc_expect(r, ":");
    } else if (!r->source) {
        ptoc_fail_expected(r, "a file name in the first location");
    }
    int line = (int)ptoc_read_integer_within(r, 0, INT_MAX);
    ptoc_expect(r, ":");
    return (ptoc_location){r->source, line, (int)ptoc_read_integer_within(r, 0, INT_MAX)};
}

ptoc_location ptoc_read_line_end(ptoc_reader *r, ptoc_location own)
{
    ptoc_location location = ptoc_accept(r, "@") ? read_location(r) : own;
    if (r->token.kind != PTOC_TOKEN_NEWLINE && r->token.kind != PTOC_TOKEN_END)
        ptoc_fail_expected(r, "the end of the line");
    ptoc_advance(r);
    return location;
}

bool ptoc_read_block_end(ptoc_reader *r)
{
    if (r->token.kind == PTOC_TOKEN_END)
        ptoc_fail_expected(r, "'}'");
    return r->failed || ptoc_accept(r, "}");
}

static void unescape(char *string)
{
    char *to = string;
    for (const char *from = string; *from; from++) {
        if (from[0] == '\\' && from[1] == 'x' && isxdigit((unsigned char)from[2]) && isxdigit((unsigned char)from[3])) {
            *to++ = (char)strtol((char[]){from[2], from[3], '\0'}, NULL, 16);
            from += 3;
        } else {
            from += from[0] == '\\' && from[1];
            *to++ = *from;
        }
    }
    *to = '\0';
}

const char *ptoc_read_name(ptoc_reader *r)
{
    ptoc_token token = r->token;
    if (token.kind != PTOC_TOKEN_WORD && token.kind != PTOC_TOKEN_STRING) {
        ptoc_fail_expected(r, "a name");
        return "";
    }
    ptoc_advance(r);
    if (token.kind == PTOC_TOKEN_WORD)
        return ptoc_copy_string(r->context, token.start, token.length);
    char *string = ptoc_copy_string(r->context, token.start + 1, token.length - 2);
    unescape(string);
    return string;
}

int64_t ptoc_read_integer_within(ptoc_reader *r, int64_t min, int64_t max)
{
    ptoc_location where = r->token.location;
    bool is_negative = ptoc_accept(r, "-");
    int64_t harmless = min <= 0 && max >= 0 ? 0 : min;
    if (r->token.kind != PTOC_TOKEN_INTEGER) {
        ptoc_fail_expected(r, "an integer");
        return harmless;
    }
    errno = 0;
    uint64_t magnitude = strtoull(r->token.start, NULL, 10);
    bool overflows = errno || magnitude > (uint64_t)INT64_MAX + is_negative;
    int64_t value = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    if (overflows || value < min || value > max) {
        ptoc_fail(r, where, "expected an integer from %" PRId64 " to %" PRId64, min, max);
        return harmless;
    }
    ptoc_advance(r);
    return value;
}

int64_t ptoc_read_integer(ptoc_reader *r)
{
    return ptoc_read_integer_within(r, INT64_MIN, INT64_MAX);
}

double ptoc_read_float(ptoc_reader *r)
{
    double sign = ptoc_accept(r, "-") ? -1 : 1;
    if (ptoc_accept(r, "inf"))
        return sign * INFINITY;
    if (ptoc_accept(r, "nan"))
        return NAN;
    if (r->token.kind != PTOC_TOKEN_INTEGER && r->token.kind != PTOC_TOKEN_FLOAT) {
        ptoc_fail_expected(r, "a number");
        return 0;
    }
    double magnitude = strtod(r->token.start, NULL);
    ptoc_advance(r);
    return sign * magnitude;
}

ptoc_dtype ptoc_read_dtype(ptoc_reader *r)
{
    for (int dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++)
        if (ptoc_accept(r, ptoc_dtype_name((ptoc_dtype)dtype)))
            return (ptoc_dtype)dtype;
    ptoc_fail_expected(r, "a type");
    return PTOC_F32;
}

void ptoc_define_name(ptoc_reader *r, ptoc_name_space space, const char *name, void *object)
{
    *ptoc_map_slot(r->context, &r->objects[space], name, strlen(name)) = object;
}

void *ptoc_read_reference(ptoc_reader *r, ptoc_name_space space)
{
    static const char *const nouns[PTOC_SPACE_COUNT] = {"symbol",   "tensor", "value",   "buffer",
                                                        "register", "kernel", "function"};
    ptoc_token token = r->token;
    if (token.kind != PTOC_TOKEN_WORD && token.kind != PTOC_TOKEN_INTEGER) {
        ptoc_fail_expected(r, ptoc_format(r->context, "the name of a %s", nouns[space]));
        return NULL;
    }
    void *object = ptoc_map_get(&r->objects[space], token.start, token.length);
    if (!object)
        ptoc_fail(r, token.location, "no %s is named '%.*s'", nouns[space], (int)token.length, token.start);
    ptoc_advance(r);
    return object;
}

static const ptoc_extent *read_extent_over_dims(ptoc_reader *r)
{
    ptoc_location where = r->token.location;
    const ptoc_extent *extent = ptoc_read_extent(r);
    if (!r->failed && !ptoc_is_over_dims(r->module, extent))
        ptoc_fail(r, where, "expected a size that mentions only dims");
    return extent;
}

ptoc_symbol *ptoc_read_symbol_definition(ptoc_reader *r)
{
    const char *name = ptoc_read_name(r);
    ptoc_expect(r, "in");
    int64_t min = ptoc_read_integer(r);
    ptoc_expect(r, "..");
    int64_t max = ptoc_read_integer_within(r, min, INT64_MAX);
    int64_t step = ptoc_accept(r, "step") ? ptoc_read_integer_within(r, 1, INT64_MAX) : 1;
    ptoc_symbol *symbol = ptoc_new_symbol(r->context, name, min, max, step);
    symbol->at_most = ptoc_accept(r, "at_most") ? read_extent_over_dims(r) : NULL;
    symbol->usual = ptoc_accept(r, "usually") ? read_extent_over_dims(r) : NULL;
    ptoc_define_name(r, PTOC_SPACE_SYMBOL, name, symbol);
    return symbol;
}

static const ptoc_extent *read_factor(ptoc_reader *r);

/* primary: integer | "(" extent ")" | ("min" | "max") "(" extent "," extent ")" | symbol */
static const ptoc_extent *read_primary(ptoc_reader *r)
{
    if (r->token.kind == PTOC_TOKEN_INTEGER)
        return ptoc_int(r->context, ptoc_read_integer(r));
    if (ptoc_accept(r, "(")) {
        const ptoc_extent *inner = ptoc_read_extent(r);
        ptoc_expect(r, ")");
        return inner;
    }
    bool is_min = ptoc_looking_at(r, "min");
    if ((is_min || ptoc_looking_at(r, "max")) && r->token.start[r->token.length] == '(') {
        ptoc_advance(r);
        ptoc_expect(r, "(");
        const ptoc_extent *left = ptoc_read_extent(r);
        ptoc_expect(r, ",");
        const ptoc_extent *right = ptoc_read_extent(r);
        ptoc_expect(r, ")");
        return is_min ? ptoc_min(left, right) : ptoc_max(left, right);
    }
    const ptoc_symbol *symbol = ptoc_read_reference(r, PTOC_SPACE_SYMBOL);
    return symbol ? ptoc_of(r->context, symbol) : ptoc_int(r->context, 1);
}

/* factor: "-" factor | primary */
static const ptoc_extent *read_factor(ptoc_reader *r)
{
    if (!ptoc_enter_level(r))
        return ptoc_int(r->context, 1);
    const ptoc_extent *factor = ptoc_accept(r, "-") ? ptoc_mul_int(read_factor(r), -1) : read_primary(r);
    ptoc_leave_level(r);
    return factor;
}

static const ptoc_extent *read_divisor(ptoc_reader *r)
{
    ptoc_location where = r->token.location;
    const ptoc_extent *divisor = read_factor(r);
    if (divisor->max > 0)
        return divisor;
    ptoc_fail(r, where, "a divisor must be positive");
    return ptoc_int(r->context, 1);
}

/* term: factor (("*" | "//" | "%") factor)* */
static const ptoc_extent *read_term(ptoc_reader *r)
{
    const ptoc_extent *term = read_factor(r);
    for (;;) {
        if (ptoc_accept(r, "*"))
            term = ptoc_mul(term, read_factor(r));
        else if (ptoc_accept(r, "//"))
            term = ptoc_div(term, read_divisor(r));
        else if (ptoc_accept(r, "%"))
            term = ptoc_mod(term, read_divisor(r));
        else
            return term;
    }
}

/* extent: term (("+" | "-") term)* */
const ptoc_extent *ptoc_read_extent(ptoc_reader *r)
{
    const ptoc_extent *extent = read_term(r);
    for (;;) {
        if (ptoc_accept(r, "+"))
            extent = ptoc_add(extent, read_term(r));
        else if (ptoc_accept(r, "-"))
            extent = ptoc_sub(extent, read_term(r));
        else
            return extent;
    }
}

int ptoc_read_extents(ptoc_reader *r, const ptoc_extent *extents[PTOC_MAX_RANK])
{
    int count = 0;
    ptoc_expect(r, "[");
    while (!r->failed && !ptoc_accept(r, "]")) {
        if (count)
            ptoc_expect(r, ",");
        if (count == PTOC_MAX_RANK)
            ptoc_fail(r, r->token.location, "more than %d axes", PTOC_MAX_RANK);
        else
            extents[count++] = ptoc_read_extent(r);
    }
    return count;
}

const ptoc_type *ptoc_read_type(ptoc_reader *r)
{
    const ptoc_extent *shape[PTOC_MAX_RANK];
    ptoc_dtype dtype = ptoc_read_dtype(r);
    int rank = ptoc_read_extents(r, shape);
    return ptoc_tensor_type(r->context, dtype, rank, shape);
}

int ptoc_accept_word(ptoc_reader *r, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (ptoc_accept(r, words[i]))
            return i;
    return -1;
}

int ptoc_read_word(ptoc_reader *r, const char *const *words, const char *what)
{
    int index = ptoc_accept_word(r, words);
    if (index < 0)
        ptoc_fail_expected(r, what);
    return index < 0 ? 0 : index;
}

ptoc_condition ptoc_read_condition(ptoc_reader *r)
{
    static const char *const reversed_words[] = {">", ">=", NULL};
    const ptoc_extent *left = ptoc_read_extent(r);
    int reversed = ptoc_accept_word(r, reversed_words);
    if (reversed >= 0)
        return (ptoc_condition){ptoc_read_extent(r), (ptoc_relation)reversed, left};
    ptoc_relation relation = (ptoc_relation)ptoc_read_word(r, ptoc_relation_words, "a comparison");
    return (ptoc_condition){left, relation, ptoc_read_extent(r)};
}

const char *ptoc_read_value_name(ptoc_reader *r)
{
    ptoc_expect(r, "%");
    if (r->token.kind != PTOC_TOKEN_INTEGER && r->token.kind != PTOC_TOKEN_WORD)
        ptoc_fail_expected(r, "the name of a value");
    const char *name = ptoc_copy_string(r->context, r->token.start, r->token.length);
    ptoc_advance(r);
    return name;
}
