/* Writing a graph back as a stage program. */
#ifndef PTOC_FRONTEND_WRITER_WRITER_H
#define PTOC_FRONTEND_WRITER_WRITER_H

#include "ptoc/graph.h"

typedef struct {
    const char *text;         /* the whole program */
    const char **stage_texts; /* by the stage's index; "" for one with no ops */
    const char **variables;   /* by value id: what a seam is called in the text */
} pto_written_program;

/* The graph must be cut into stages. The text compiles to the same results, with its fixed dims and built-in functions
 * written out. Abandons at an op that only later passes make. */
pto_written_program pto_write_program(const ptoc_module *module);
/* Reports it if that text would have more axes than the language allows. */
bool pto_check_can_be_written(const ptoc_module *module);

#endif
