/* What the text forms of all IR levels share: tokens, names, extents, types, locations and the contract.
 *
 * The text is read line by line, and `#` starts a comment. */
#ifndef PTOC_IR_TEXT_TEXT_H
#define PTOC_IR_TEXT_TEXT_H

#include "ptoc/module.h"

/* Each kind of object has names of its own. */
typedef enum {
    PTOC_SPACE_SYMBOL,
    PTOC_SPACE_TENSOR,
    PTOC_SPACE_VALUE,
    PTOC_SPACE_BUFFER,
    PTOC_SPACE_REGISTER,
    PTOC_SPACE_KERNEL,
    PTOC_SPACE_FUNCTION,
    PTOC_SPACE_COUNT,
} ptoc_name_space;

static inline bool ptoc_starts_word(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (unsigned char)c >= 0x80;
}

static inline bool ptoc_continues_word(char c)
{
    return ptoc_starts_word(c) || (c >= '0' && c <= '9');
}

extern const char *const ptoc_relation_words[]; /* by ptoc_relation, and then NULL */

typedef struct {
    const ptoc_module *module;
    ptoc_text *text;
    int depth; /* of indentation */
    ptoc_map name_by_object, uses_by_name[PTOC_SPACE_COUNT];
    ptoc_map stand_ins;        /* for each declared symbol, the one that a reader would make */
    const ptoc_source *source; /* of the last location written */
} ptoc_writer;

void ptoc_write(ptoc_writer *w, const char *format, ...) PTOC_PRINTF(2, 3);
void ptoc_begin_line(ptoc_writer *w);
void ptoc_end_line(ptoc_writer *w, ptoc_location location); /* `@line:column`, if it is anywhere, and a newline */
/* The object's name: an identifier like `hint`, chosen on first use and unique in its space. */
const char *ptoc_unique_name(ptoc_writer *w, ptoc_name_space space, const void *object, const char *hint);
void ptoc_write_string(ptoc_writer *w, const char *string);                   /* quoted */
void ptoc_write_name(ptoc_writer *w, const char *name);                       /* quoted unless an identifier */
void ptoc_write_float(ptoc_writer *w, double value);                          /* reads back exactly */
void ptoc_write_symbol_definition(ptoc_writer *w, const ptoc_symbol *symbol); /* `i in 0..96 step 32` */
/* Names a symbol whose scope ends before any other is defined, so that its name can be used again. */
const char *ptoc_name_local_symbol(ptoc_writer *w, const ptoc_symbol *symbol, const char *name);
void ptoc_write_extent(ptoc_writer *w, const ptoc_extent *extent);
void ptoc_write_extents(ptoc_writer *w, int count, const ptoc_extent *const *extents); /* `[M, 2 * N]` */
void ptoc_write_type(ptoc_writer *w, const ptoc_type *type);
void ptoc_write_tensor_name(ptoc_writer *w, const ptoc_tensor *tensor);

typedef enum {
    PTOC_TOKEN_END,
    PTOC_TOKEN_NEWLINE,
    PTOC_TOKEN_WORD,
    PTOC_TOKEN_INTEGER,
    PTOC_TOKEN_FLOAT,
    PTOC_TOKEN_STRING,
    PTOC_TOKEN_PUNCTUATION, /* one character, or one of  ..  //  **  ->  <=  >=  ==  != */
} ptoc_token_kind;

typedef struct {
    ptoc_token_kind kind;
    const char *start;
    size_t length;
    ptoc_location location;
} ptoc_token;

/* After its first error a reader is `failed`: it reports no more, every token is the end, and reading gives harmless
 * values. Only a look-up then gives NULL. */
typedef struct {
    ptoc_context *context;
    ptoc_module *module;
    ptoc_token token; /* the next one */
    bool failed;
    int depth; /* of nesting */
    const char *line_start;
    int line;
    ptoc_map objects[PTOC_SPACE_COUNT];
    const ptoc_source *source; /* of the last location read */
} ptoc_reader;

ptoc_reader ptoc_open_reader(ptoc_context *context, const ptoc_source *source);
void ptoc_advance(ptoc_reader *r);
void ptoc_fail(ptoc_reader *r, ptoc_location where, const char *format, ...) PTOC_PRINTF(3, 4);
void ptoc_fail_expected(ptoc_reader *r, const char *what); /* "expected WHAT, found ..." */
/* These three take the spelling of a word or of punctuation. */
bool ptoc_looking_at(const ptoc_reader *r, const char *spelling);
bool ptoc_accept(ptoc_reader *r, const char *spelling);
void ptoc_expect(ptoc_reader *r, const char *spelling);
/* Recursive readers call these around each level. Too deep a nest fails, and the first then gives false. */
bool ptoc_enter_level(ptoc_reader *r);
void ptoc_leave_level(ptoc_reader *r);
/* Ends a line. Gives the location that the line names, or else `own`, its place in this text. */
ptoc_location ptoc_read_line_end(ptoc_reader *r, ptoc_location own);
/* For `while (!ptoc_read_block_end(r))`: takes a `}`, but not the end of its line. True once failed. */
bool ptoc_read_block_end(ptoc_reader *r);

const char *ptoc_read_name(ptoc_reader *r); /* a word or a string */
/* The index of the next word in a list that ends in NULL. If it is none of them, the first gives -1. */
int ptoc_accept_word(ptoc_reader *r, const char *const *words);
int ptoc_read_word(ptoc_reader *r, const char *const *words, const char *what);
const char *ptoc_read_value_name(ptoc_reader *r); /* `%x` or `%3`, without the sign */
ptoc_condition ptoc_read_condition(ptoc_reader *r);
int64_t ptoc_read_integer(ptoc_reader *r);
int64_t ptoc_read_integer_within(ptoc_reader *r, int64_t min, int64_t max);
double ptoc_read_float(ptoc_reader *r);
ptoc_dtype ptoc_read_dtype(ptoc_reader *r);
/* A later definition hides an earlier one; the verifier checks scopes. */
void ptoc_define_name(ptoc_reader *r, ptoc_name_space space, const char *name, void *object);
void *ptoc_read_reference(ptoc_reader *r, ptoc_name_space space); /* an unknown name fails and gives NULL */
ptoc_symbol *ptoc_read_symbol_definition(ptoc_reader *r);
const ptoc_extent *ptoc_read_extent(ptoc_reader *r);
int ptoc_read_extents(ptoc_reader *r, const ptoc_extent *extents[PTOC_MAX_RANK]); /* gives their count */
const ptoc_type *ptoc_read_type(ptoc_reader *r);

/* The module's name, dims and tensors, those of the workspace included. */
void ptoc_write_contract(ptoc_writer *w);
void ptoc_read_contract(ptoc_reader *r);

/* A function's tensor parameter: `input w: f16[64, 64]`, `inout cache: f16[M]` or `h: f32[M]`. Reading does not define
 * its name. */
void ptoc_write_parameter(ptoc_writer *w, const ptoc_tensor *tensor);
ptoc_tensor *ptoc_read_parameter(ptoc_reader *r);

/* At the end of a call: `stages a as b, c as d`, or nothing. */
void ptoc_write_stage_renamings(ptoc_writer *w, const ptoc_stage_renamings *stages);
ptoc_stage_renamings ptoc_read_stage_renamings(ptoc_reader *r);

/* What a parameter's name meant before its function, and means again after it. */
typedef struct {
    ptoc_name_space space;
    const char *name;
    void *object;
} ptoc_hidden_name;
typedef PTOC_ARRAY(ptoc_hidden_name) ptoc_hidden_names;
void ptoc_define_parameter(ptoc_reader *r, ptoc_hidden_names *hidden, ptoc_name_space space, const char *name,
                           void *object);
void ptoc_restore_names(ptoc_reader *r, ptoc_hidden_names *hidden);
/* Whether the next parameter is a symbol with its range, and no tensor. */
bool ptoc_at_integer_parameter(const ptoc_reader *r);

/* What follows the contract, for each level. It starts with the word `graph`, `loops` or `program`. */
void ptoc_write_graph(ptoc_writer *w);
void ptoc_read_graph(ptoc_reader *r);
bool ptoc_verify_graph(const ptoc_module *module);
void ptoc_write_loops(ptoc_writer *w);
void ptoc_read_loops(ptoc_reader *r);
bool ptoc_verify_loops(const ptoc_module *module);
void ptoc_write_program(ptoc_writer *w);
void ptoc_read_program(ptoc_reader *r);
bool ptoc_verify_program(const ptoc_module *module);

#endif
