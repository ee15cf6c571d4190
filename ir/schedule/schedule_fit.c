/* What became of a file's actions, once the passes have run. */
#include "ir/schedule/schedule.h"
#include "ir/schedule/schedule_file.h"

#include <string.h>

/* The actions that an op takes, or with NULL the ops. */
static const char *asked_names(ptoc_context *context, const ptoc_schedule *schedule, const char *op)
{
    enum { LONGEST_LIST = 400 };
    ptoc_text names = {.context = context};
    ptoc_map listed = {0};
    ptoc_foreach (entry, &schedule->choices) {
        if (!(*entry)->was_asked || (op && strcmp((*entry)->nest, op) != 0))
            continue;
        if (names.length > LONGEST_LIST)
            return ptoc_format(context, "%s and more", ptoc_text_string(&names));
        const char *name = op ? ptoc_action_head(context, ptoc_action_of((*entry)->knob), NULL) : (*entry)->nest;
        void **is_listed = ptoc_map_slot(context, &listed, name, strlen(name));
        if (!*is_listed)
            ptoc_print(&names, "%s%s", names.length ? ", " : "", name);
        *is_listed = *entry;
    }
    return ptoc_text_string(&names);
}

/* A plugin's choices are known only once it has asked for them. */
static bool is_known_knob(const ptoc_schedule *schedule, const char *knob)
{
    if (strcmp(ptoc_action_of(knob).verb, PTOC_GENERIC_VERB) != 0)
        return true;
    ptoc_foreach (entry, &schedule->choices)
        if ((*entry)->was_asked && strcmp((*entry)->knob, knob) == 0)
            return true;
    return false;
}

static const char *entry_text(ptoc_context *context, const ptoc_choice *choice)
{
    return ptoc_action_text(context, ptoc_action_of(choice->knob), choice->nest, choice->value);
}

static void warn_if_adjusted(ptoc_context *context, const ptoc_choice *choice)
{
    const struct ptoc_adjustment *made = choice->replacement.reason ? &choice->replacement : &choice->cap;
    if (choice->replacement.reason || ptoc_effective_value(choice) != choice->value)
        ptoc_warning(context, choice->location, "'%s' is not applied, as %s; %s is used instead",
                     entry_text(context, choice), made->reason,
                     ptoc_value_text(context, ptoc_action_of(choice->knob), made->value));
}

/* Which ops there are depends on other actions, on options and on the release, so a stale entry is no error. */
static void warn_of_unasked(ptoc_context *context, const ptoc_schedule *schedule, const ptoc_choice *choice)
{
    const char *actions = asked_names(context, schedule, choice->nest), *ops = asked_names(context, schedule, NULL);
    if (*actions)
        ptoc_warning(context, choice->location, "'%s' is ignored: here that op takes only %s",
                     entry_text(context, choice), actions);
    else
        ptoc_warning(context, choice->location, "'%s' is ignored: the kernel has no op '%s'; it has %s",
                     entry_text(context, choice), choice->nest, *ops ? ops : "none");
}

bool ptoc_check_schedule_fits(ptoc_context *context, const ptoc_schedule *schedule, const char *kernel)
{
    if (kernel && schedule->kernel && strcmp(schedule->kernel, ptoc_schedule_word(context, kernel)) != 0) {
        ptoc_error(context, schedule->kernel_location,
                   "the schedule does not fit the program: it is for the kernel %s, and this is %s", schedule->kernel,
                   kernel);
        return false;
    }
    ptoc_foreach (entry, &schedule->choices) {
        const ptoc_choice *choice = *entry;
        if (!choice->is_given || !choice->location.source) /* the tuner tries what it likes */
            continue;
        if (choice->was_asked) {
            warn_if_adjusted(context, choice);
        } else if (kernel && is_known_knob(schedule, choice->knob)) {
            warn_of_unasked(context, schedule, choice);
        } else if (kernel) {
            const char *actions = asked_names(context, schedule, choice->nest);
            ptoc_error(context, choice->location, "%s has no choice '%s', and nor has any other op%s%s", choice->nest,
                       choice->knob, *actions ? "; it takes " : "", actions);
            return false;
        }
    }
    return true;
}
