#include "ir/schedule/actions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const ptoc_action actions[] = {
#define ACTION(knob, verb, object, value) {#knob, verb, object, PTOC_##value##_VALUE},
#include "ir/schedule/actions.def"
#undef ACTION
    {0},
};

static const struct {
    ptoc_action_value kind;
    const char *word;
    int64_t value;
} value_words[] = {
    {PTOC_SWITCH_VALUE, "off", 0},    {PTOC_SWITCH_VALUE, "on", 1},  {PTOC_PLACE_VALUE, "global", 0},
    {PTOC_PLACE_VALUE, "on-chip", 1}, {PTOC_AXIS_VALUE, "none", -1},
};

const char *ptoc_expected_value(ptoc_action action)
{
    static const char *const phrases[] = {
        [PTOC_NUMBER_VALUE] = "a whole number",
        [PTOC_SWITCH_VALUE] = "on or off",
        [PTOC_PLACE_VALUE] = "on-chip or global",
        [PTOC_INDEX_VALUE] = "a whole number",
        [PTOC_AXIS_VALUE] = "the number of an axis, or none",
    };
    return phrases[action.value];
}

const ptoc_action *ptoc_all_actions(void)
{
    return actions;
}

ptoc_action ptoc_generic_action(const char *knob)
{
    return (ptoc_action){knob, PTOC_GENERIC_VERB, knob, PTOC_NUMBER_VALUE};
}

ptoc_action ptoc_action_of(const char *knob)
{
    for (const ptoc_action *action = actions; action->knob; action++)
        if (strcmp(action->knob, knob) == 0)
            return *action;
    return ptoc_generic_action(knob);
}

const char *ptoc_schedule_word(ptoc_context *context, const char *name)
{
    char *copy = ptoc_format(context, "%s", *name ? name : "_");
    for (char *at = copy; (at = strpbrk(at, "# \t\r\n"));)
        *at = '_';
    for (char *at = copy; (at = strstr(at, "\xc2\xa0"));) /* a no-break space */
        at[0] = at[1] = '_';
    return copy;
}

const char *ptoc_action_head(ptoc_context *context, ptoc_action action, const char *op)
{
    ptoc_text head = {.context = context};
    ptoc_print(&head, "%s", action.verb);
    if (op)
        ptoc_print(&head, " %s", ptoc_schedule_word(context, op));
    if (*action.object || !*action.knob)
        ptoc_print(&head, " %s", ptoc_schedule_word(context, action.object));
    return head.data;
}

const char *ptoc_value_text(ptoc_context *context, ptoc_action action, int64_t value)
{
    for (int i = 0; i < PTOC_COUNT(value_words); i++)
        if (value_words[i].kind == action.value && value_words[i].value == value)
            return value_words[i].word;
    return ptoc_format(context, "%" PRId64, value);
}

const char *ptoc_action_text(ptoc_context *context, ptoc_action action, const char *op, int64_t value)
{
    return ptoc_format(context, "%s %s", ptoc_action_head(context, action, op),
                       ptoc_value_text(context, action, value));
}

const char *ptoc_options_text(ptoc_context *context, ptoc_action action, const ptoc_choice *choice)
{
    ptoc_text text = {.context = context};
    ptoc_foreach (option, &choice->options)
        ptoc_print(&text, "%s%s", text.length ? ", " : "", ptoc_value_text(context, action, *option));
    return ptoc_text_string(&text);
}

bool ptoc_parse_action_value(ptoc_action action, const char *word, int64_t *value)
{
    for (int i = 0; i < PTOC_COUNT(value_words); i++) {
        if (value_words[i].kind == action.value && strcmp(value_words[i].word, word) == 0) {
            *value = value_words[i].value;
            return true;
        }
    }
    char *end;
    errno = 0;
    *value = strtoll(word, &end, 10);
    return end != word && *end == '\0' && errno == 0;
}
