/* Lists of settings, and the schedules that they stand for. */
#include "tools/lib/tune/tuning.h"

const setting *find_setting(const setting_list *settings, const char *op, const char *knob)
{
    ptoc_foreach (each, settings)
        if (each->op == op && each->knob == knob)
            return each;
    return NULL;
}

setting_list with_changes(ptoc_context *context, const setting_list *settings, const setting_list *changes)
{
    setting_list changed = {0};
    ptoc_foreach (each, settings)
        if (!find_setting(changes, each->op, each->knob))
            ptoc_push(context, &changed, *each);
    ptoc_foreach (each, changes)
        ptoc_push(context, &changed, *each);
    return changed;
}

ptoc_schedule *schedule_of(ptoc_context *context, const setting_list *settings)
{
    ptoc_schedule *schedule = ptoc_new(context, ptoc_schedule);
    ptoc_foreach (each, settings) {
        ptoc_choice *choice = ptoc_choice_of(context, schedule, each->op, each->knob);
        choice->value = each->value;
        choice->is_given = true;
    }
    return schedule;
}

ptoc_schedule *full_schedule(const tuning *t, const setting_list *settings)
{
    build_settings build = *t->settings;
    build.options.schedule = schedule_of(build.context, settings);
    ptoc_module *module = parse_source(&build, t->file);
    return module && lower_module(&build, module) ? build.options.schedule : NULL;
}
