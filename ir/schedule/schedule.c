/* Named choices, given or preferred. */
#include "ir/schedule/schedule.h"
#include "ir/support/context_internal.h"

#include <string.h>

static ptoc_choice *add_choice(ptoc_context *context, ptoc_schedule *schedule)
{
    ptoc_choice *choice = ptoc_new(context, ptoc_choice);
    ptoc_push(context, &schedule->choices, choice);
    return choice;
}

static void name_choice(ptoc_context *context, ptoc_choice *choice, const char *nest, const char *knob)
{
    choice->nest = ptoc_intern_string(context, nest);
    choice->knob = ptoc_intern_string(context, knob);
}

/* Which choice `split c rows` means depends on what kind of op c is. So the entry waits under the action's words, until
 * a pass names a choice that is spelt so. The words have no line break, unlike the key of a choice. */
ptoc_choice *ptoc_entry_for_action(ptoc_context *context, ptoc_schedule *schedule, ptoc_action action, const char *op)
{
    const char *key = ptoc_action_head(context, action, op);
    context = ptoc_root_of(context);
    void **slot = ptoc_map_slot(context, &schedule->by_name, key, strlen(key));
    if (!*slot) {
        *slot = add_choice(context, schedule);
        name_choice(context, *slot, op, action.knob);
    }
    return *slot;
}

static ptoc_choice *take_waiting_entry(ptoc_context *context, ptoc_schedule *schedule, ptoc_action action,
                                       const char *op)
{
    const char *key = ptoc_action_head(context, action, op);
    ptoc_choice *entry = ptoc_map_get(&schedule->by_name, key, strlen(key));
    if (entry)
        *ptoc_map_slot(ptoc_root_of(context), &schedule->by_name, key, strlen(key)) = NULL;
    return entry;
}

ptoc_choice *ptoc_choice_of(ptoc_context *context, ptoc_schedule *schedule, const char *nest, const char *knob)
{
    if (!schedule)
        return ptoc_new(context, ptoc_choice);
    const char *key = ptoc_format(context, "%s\n%s", nest, knob);
    ptoc_choice *choice = ptoc_map_get(&schedule->by_name, key, strlen(key));
    if (choice)
        return choice;
    choice = take_waiting_entry(context, schedule, ptoc_generic_action(knob), nest);
    if (!choice)
        choice = take_waiting_entry(context, schedule, ptoc_action_of(knob), nest);
    context = ptoc_root_of(context); /* a schedule outlives the pass that asks */
    if (!choice)
        choice = add_choice(context, schedule);
    name_choice(context, choice, nest, knob);
    *ptoc_map_slot(context, &schedule->by_name, key, strlen(key)) = choice;
    return choice;
}

static bool is_option(const ptoc_choice *choice, int64_t value)
{
    ptoc_foreach (option, &choice->options)
        if (*option == value)
            return true;
    return false;
}

/* A given choice has its entry before any pass runs. This keeps the entries in the order in which they are asked. */
static void move_to_end(ptoc_schedule *schedule, const ptoc_choice *choice)
{
    ptoc_choice **entries = schedule->choices.items;
    for (int i = 0; i + 1 < schedule->choices.count; i++) {
        if (entries[i] == choice) {
            ptoc_choice *moved = entries[i];
            entries[i] = entries[i + 1];
            entries[i + 1] = moved;
        }
    }
}

static void report_not_offered(ptoc_context *context, const ptoc_choice *choice, int64_t preferred)
{
    const ptoc_action action = ptoc_action_of(choice->knob);
    const char *text = ptoc_action_text(context, action, choice->nest, choice->value);
    const char *options = ptoc_options_text(context, action, choice);
    if (action.value == PTOC_INDEX_VALUE || action.value == PTOC_AXIS_VALUE)
        ptoc_warning(context, choice->location,
                     "'%s' is not applied, as the other actions leave only %s; %s is used instead", text, options,
                     ptoc_value_text(context, action, preferred));
    else
        ptoc_error(context, choice->location, "'%s' is not offered: the value must be one of %s", text, options);
}

int64_t ptoc_choose(ptoc_context *context, ptoc_schedule *schedule, const char *nest, const char *knob,
                    int64_t preferred, int option_count, const int64_t *options)
{
    if (!schedule)
        return preferred;
    ptoc_choice *choice = ptoc_choice_of(context, schedule, nest, knob);
    if (choice->is_given && !choice->was_asked)
        move_to_end(schedule, choice);
    choice->was_asked = true;
    choice->options.count = 0;
    for (int i = 0; i < option_count; i++)
        if (!is_option(choice, options[i]))
            ptoc_push(ptoc_root_of(context), &choice->options, options[i]);
    if (!is_option(choice, preferred))
        ptoc_push(ptoc_root_of(context), &choice->options, preferred);

    if (choice->is_given && !is_option(choice, choice->value)) {
        report_not_offered(context, choice, preferred);
        choice->is_given = false;
    }
    if (!choice->is_given)
        choice->value = preferred;
    return choice->value;
}

void ptoc_replace_choice(ptoc_choice *choice, int64_t used, const char *reason)
{
    if (used != choice->value)
        choice->replacement = (struct ptoc_adjustment){used, reason};
}

void ptoc_cap_choice(ptoc_choice *choice, int64_t limit, const char *reason)
{
    if (!choice->cap.reason || limit > choice->cap.value)
        choice->cap = (struct ptoc_adjustment){limit, reason};
}

int64_t ptoc_effective_value(const ptoc_choice *choice)
{
    int64_t value = choice->value;
    ptoc_foreach (option, &choice->options)
        if (choice->cap.reason && choice->cap.value <= *option && *option < value)
            value = *option;
    return value;
}
