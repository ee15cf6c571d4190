/* A schedule: the tiler's choices as plain data. Passes ask for each choice by name, so a schedule can be printed,
 * edited and searched without knowing what any choice means. */
#ifndef PTOC_SCHEDULE_H
#define PTOC_SCHEDULE_H

#include "ptoc/context.h"

typedef struct {
    const char *nest, *knob;
    int64_t value;
    ptoc_location location;      /* where a file set it */
    bool is_given;               /* by a file or the tuner, and not by the pass */
    bool was_asked;              /* a given choice that no pass asks for is ignored, with a warning */
    PTOC_ARRAY(int64_t) options; /* what is worth trying; filled when asked */
    struct ptoc_adjustment {
        int64_t value;
        const char *reason; /* NULL if there is none */
    } cap, replacement;     /* private to the compiler */
} ptoc_choice;

typedef struct {
    PTOC_ARRAY(ptoc_choice *) choices;
    ptoc_map by_name;
    const char *kernel; /* the one that a file says it is for, or NULL */
    ptoc_location kernel_location;
    int64_t version; /* of the file that it was read from, or 0 */
} ptoc_schedule;

/* The given value, or else `preferred`. A given value that is not among the options is reported, and `preferred` is
 * used. `preferred` is always an option. A NULL schedule gives no value and remembers nothing. */
int64_t ptoc_choose(ptoc_context *context, ptoc_schedule *schedule, const char *nest, const char *knob,
                    int64_t preferred, int option_count, const int64_t *options);

/* The entry for a choice, added if new. */
ptoc_choice *ptoc_choice_of(ptoc_context *context, ptoc_schedule *schedule, const char *nest, const char *knob);

#endif
