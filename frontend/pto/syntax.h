/* The syntax tree of a .pto file. */
#ifndef PTOC_FRONTEND_PTO_SYNTAX_H
#define PTOC_FRONTEND_PTO_SYNTAX_H

#include "ptoc/context.h"

enum { PTO_MAX_BRACKETS = 200, PTO_MAX_ERRORS = 20 };

/* Each kind lists the fields that it uses; those with a question mark may be NULL. */
typedef enum {
    PTO_NODE_NAME,        /* text */
    PTO_NODE_INTEGER,     /* integer */
    PTO_NODE_REAL,        /* real */
    PTO_NODE_STRING,      /* text */
    PTO_NODE_ELLIPSIS,    /* ... */
    PTO_NODE_LIST,        /* [items] or (items) */
    PTO_NODE_UNARY,       /* op first */
    PTO_NODE_BINARY,      /* first op second */
    PTO_NODE_CONDITIONAL, /* second if first else third */
    PTO_NODE_ATTRIBUTE,   /* first.text */
    PTO_NODE_CALL,        /* first?.text(items) */
    PTO_NODE_SUBSCRIPT,   /* first[items] */
    PTO_NODE_SLICE,       /* first?:second?:third? */
    PTO_NODE_KEYWORD,     /* text=first */
    PTO_NODE_STARRED,     /* *first */

    PTO_NODE_ASSIGN,  /* first: third? = second */
    PTO_NODE_AUGMENT, /* first op= second */
    PTO_NODE_FOR,     /* for text in first { items }, or the same with `parallel` if `is_promised` */
    PTO_NODE_RETURN,  /* return first */
    PTO_NODE_ASSERT,  /* assert first, text? */

    PTO_NODE_KERNEL,    /* kernel text */
    PTO_NODE_DIM,       /* dim text = first, or dim text in first..second step third? sweep items; assumed? */
    PTO_NODE_CONST,     /* const text = first */
    PTO_NODE_INPUT,     /* input text: first stride third? layout items ~ second?, with `unique` if `is_promised` */
    PTO_NODE_INOUT,     /* the same */
    PTO_NODE_OUTPUT,    /* the same */
    PTO_NODE_TOLERANCE, /* tolerance text?: items */
    PTO_NODE_FUSE,      /* fuse items */
    PTO_NODE_STAGE,     /* stage text { items } */
    PTO_NODE_FUNCTION,  /* fn text(first) { items } */
} pto_node_kind;

typedef enum {
    PTO_ADD,
    PTO_SUBTRACT,
    PTO_MULTIPLY,
    PTO_DIVIDE,
    PTO_FLOOR_DIVIDE,
    PTO_MODULO,
    PTO_POWER,
    PTO_MATMUL,
    PTO_BIT_AND,
    PTO_BIT_OR,
    PTO_BIT_XOR,
    PTO_SHIFT_LEFT,
    PTO_SHIFT_RIGHT,
    PTO_MAXIMUM,
    PTO_MINIMUM,
    PTO_EQUAL,
    PTO_NOT_EQUAL,
    PTO_LESS,
    PTO_LESS_EQUAL,
    PTO_GREATER,
    PTO_GREATER_EQUAL,
    PTO_IS,
    PTO_IS_NOT,
    PTO_AND,
    PTO_OR,
    PTO_NOT,
    PTO_NEGATE,
    PTO_PLUS,
    PTO_INVERT,
} pto_operator;

typedef struct pto_node pto_node;
typedef PTOC_ARRAY(pto_node *) pto_nodes;

struct pto_node {
    pto_node_kind kind;
    pto_operator op;
    ptoc_location location;
    const char *text; /* interned, so names compare by pointer */
    union {
        uint64_t integer;
        double real;
        const char *assumed;
        bool is_promised;
    };
    pto_node *first, *second, *third;
    pto_nodes items;
};

const char *pto_intern_name(ptoc_context *context, const char *text, size_t length);

/* The same file with no BOM and with LF line ends. Reports a file that is not a stage program, and returns NULL. */
const ptoc_source *pto_clean_source(ptoc_context *context, const ptoc_source *source, size_t length);

/* Parses a clean source. Reports what is wrong and returns false. */
bool pto_parse(ptoc_context *context, const ptoc_source *source, pto_nodes *statements);

#endif
