/* Named choices, given or preferred. */
#include "ir/schedule/schedule.h"
#include "ir/support/context_internal.h"

#include <inttypes.h>
#include <string.h>

ptoc_choice *ptoc_choice_of(ptoc_context *context, ptoc_schedule *schedule, const char *nest, const char *knob)
{
    const char *key = ptoc_format(context, "%s\n%s", nest, knob);
    context = ptoc_root_of(context); /* a schedule outlives the pass that asks */
    void **slot = ptoc_map_slot(context, &schedule->by_name, key, strlen(key));
    if (!*slot) {
        ptoc_choice *choice = ptoc_new(context, ptoc_choice);
        choice->nest = ptoc_intern_string(context, nest);
        choice->knob = ptoc_intern_string(context, knob);
        ptoc_push(context, &schedule->choices, choice);
        *slot = choice;
    }
    return *slot;
}

static bool is_option(const ptoc_choice *choice, int64_t value)
{
    ptoc_foreach (option, &choice->options)
        if (*option == value)
            return true;
    return false;
}

int64_t ptoc_choose(ptoc_context *context, ptoc_schedule *schedule, const char *nest, const char *knob,
                    int64_t preferred, int option_count, const int64_t *options)
{
    ptoc_choice *choice = ptoc_choice_of(context, schedule, nest, knob);
    choice->was_asked = true;
    choice->options.count = 0;
    for (int i = 0; i < option_count; i++)
        if (!is_option(choice, options[i]))
            ptoc_push(ptoc_root_of(context), &choice->options, options[i]);
    if (!is_option(choice, preferred))
        ptoc_push(ptoc_root_of(context), &choice->options, preferred);

    if (choice->is_given && !is_option(choice, choice->value)) {
        ptoc_text allowed = {.context = context};
        ptoc_foreach (option, &choice->options)
            ptoc_print(&allowed, "%s%" PRId64, allowed.length ? ", " : "", *option);
        ptoc_error(context, choice->location, "the schedule gives %s of %s as %" PRId64 ", but it must be one of %s",
                   knob, nest, choice->value, allowed.data);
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
