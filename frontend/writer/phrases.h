/* The expressions of a written program. */
#ifndef PTOC_FRONTEND_WRITER_PHRASES_H
#define PTOC_FRONTEND_WRITER_PHRASES_H

#include "frontend/writer/bounds.h"

/* Python's precedence, loosest first. */
typedef enum {
    PTO_BINDS_COMPARISON,
    PTO_BINDS_OR,
    PTO_BINDS_XOR,
    PTO_BINDS_AND,
    PTO_BINDS_SHIFT,
    PTO_BINDS_SUM,
    PTO_BINDS_PRODUCT,
    PTO_BINDS_SIGN,
    PTO_BINDS_POWER,
    PTO_BINDS_PRIMARY,
} pto_precedence;

typedef struct {
    const char *text;
    pto_precedence binds;
} pto_phrase;

typedef struct {
    ptoc_context *context;
    pto_phrase *phrases;           /* by value id: each has exactly the value's type and shape */
    const char **variables;        /* by value id; NULL for a value that is written where it is used */
    ptoc_map names;                /* of symbols and tensors, by address */
    PTOC_ARRAY(pto_bounds) bounds; /* of the slices so far whose lengths are symbols */
    ptoc_map reads;                /* the symbols that are tensors in the text, by address */
} pto_phrasebook;

const char *pto_name_of(const pto_phrasebook *book, const void *symbol_or_tensor);
const char *pto_extent_text(pto_phrasebook *book, const ptoc_extent *extent);
const char *pto_shape_text(pto_phrasebook *book, const ptoc_type *type); /* without brackets */
const char *pto_float_text(ptoc_context *context, double value);
const char *pto_number_text(pto_phrasebook *book, const ptoc_number *number);

/* slices.c. What stands between the brackets of a slice or an update. The axes in `dropped` are written as indices. */
const char *pto_slice_text(pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part, unsigned dropped);
/* The axes that it writes as tensors of positions. Nothing may be `dropped` unless there are none. */
unsigned pto_axes_that_need_indices(const pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part);

/* A `read` as a tensor with no axes. */
const char *pto_read_text(pto_phrasebook *book, const ptoc_op *read);
/* What stands between the brackets of a scatter that is a statement, and on its right side. */
const char *pto_scatter_text(pto_phrasebook *book, const ptoc_op *scatter);
const char *pto_rows_text(pto_phrasebook *book, const ptoc_op *scatter);

pto_phrase pto_view_as(const pto_phrasebook *book, pto_phrase phrase, ptoc_dtype dtype);
pto_phrase pto_phrase_of(const pto_phrasebook *book, const ptoc_value *value);
/* The op as an expression over its operands' phrases. The text is NULL for one that is a statement. */
pto_phrase pto_compose_phrase(pto_phrasebook *book, const ptoc_op *op);

#endif
