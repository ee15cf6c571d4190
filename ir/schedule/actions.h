/* Actions: the words in which a schedule states the choices that passes ask for. */
#ifndef PTOC_IR_SCHEDULE_ACTIONS_H
#define PTOC_IR_SCHEDULE_ACTIONS_H

#include "ptoc/schedule.h"

typedef enum {
    PTOC_NUMBER_VALUE,
    PTOC_SWITCH_VALUE,
    PTOC_PLACE_VALUE,
    /* These count things whose list depends on other actions. One that is not offered draws a warning, and no error. */
    PTOC_INDEX_VALUE,
    PTOC_AXIS_VALUE,
} ptoc_action_value;

/* It is written `VERB OP OBJECT VALUE`. */
typedef struct {
    const char *knob;
    const char *verb, *object; /* the object may be "" */
    ptoc_action_value value;
} ptoc_action;

const ptoc_action *ptoc_all_actions(void); /* ends with a NULL knob */

/* `set OP KNOB NUMBER`, which can state any choice, a plugin's too. */
#define PTOC_GENERIC_VERB "set"
ptoc_action ptoc_generic_action(const char *knob);
/* The row of actions.def, or else the generic action. */
ptoc_action ptoc_action_of(const char *knob);

/* The name as one word. A kernel is named after its file and a plugin picks its own names, so they may hold anything.
 */
const char *ptoc_schedule_word(ptoc_context *context, const char *name);

/* A line up to its value, such as `split multiply_c rows`. A NULL `op` is left out. */
const char *ptoc_action_head(ptoc_context *context, ptoc_action action, const char *op);
const char *ptoc_action_text(ptoc_context *context, ptoc_action action, const char *op, int64_t value);
const char *ptoc_value_text(ptoc_context *context, ptoc_action action, int64_t value);
const char *ptoc_options_text(ptoc_context *context, ptoc_action action, const ptoc_choice *choice); /* "off, on" */

/* Takes any whole number, and the action's own words for some. */
bool ptoc_parse_action_value(ptoc_action action, const char *word, int64_t *value);
const char *ptoc_expected_value(ptoc_action action); /* "on or off" */

#endif
