#include "ir/schedule/schedule_file.h"

#include "ir/schedule/schedule.h"

#include <string.h>

static const char heading[] = "ptoc schedule";
enum { VERSION = 2, COMMENT_COLUMN = 40 };

typedef struct {
    ptoc_context *context;
    ptoc_schedule *schedule;
    ptoc_location where;
    const char *nest; /* in version 1, the one that the next choices belong to */
} reader;

/* The bytes of the blank that the text starts with, or 0. Text from a web page has no-break spaces. */
static size_t blank_at(const char *text)
{
    return *text == ' ' || *text == '\t' ? 1 : strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

static char *trimmed(char *text)
{
    while (blank_at(text))
        text += blank_at(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_at(at);
        at += blank ? blank : 1;
        end = blank ? end : at;
    }
    *end = '\0';
    return text;
}

/* What follows the word, or NULL if the line does not start with it. */
static char *after_word(char *line, const char *word)
{
    const size_t length = strlen(word);
    return strncmp(line, word, length) == 0 && blank_at(line + length) ? trimmed(line + length) : NULL;
}

/* Cuts the first word off a trimmed text. It is "" if there is none. */
static const char *take_word(char **text)
{
    char *word = *text, *end = word;
    while (*end && !blank_at(end))
        end++;
    *text = trimmed(end);
    *end = '\0';
    return word;
}

static bool read_heading(reader *r, char *line)
{
    char *kind = after_word(line, "ptoc");
    const char *version = kind ? after_word(kind, "schedule") : NULL;
    int64_t number = 0;
    if (!version || !ptoc_parse_action_value(ptoc_generic_action("version"), version, &number))
        ptoc_error(r->context, r->where, "this is not a schedule: one begins with '%s %d'", heading, VERSION);
    else if (number < 1 || number > VERSION)
        ptoc_error(r->context, r->where, "this schedule is of version %s, but this ptoc reads versions 1 to %d",
                   version, VERSION);
    else
        r->schedule->version = number;
    return r->schedule->version != 0;
}

/* `what` names the choice as the file does. */
static bool give_value(const reader *r, ptoc_choice *choice, const char *what, ptoc_action action, const char *value)
{
    if (choice->is_given) {
        ptoc_error(r->context, r->where, "'%s' is already given on line %d", what, choice->location.line);
        return false;
    }
    choice->location = r->where;
    choice->is_given = ptoc_parse_action_value(action, value, &choice->value);
    if (!choice->is_given)
        ptoc_error(r->context, r->where, "expected %s for '%s', found %s", ptoc_expected_value(action), what,
                   *value ? ptoc_format(r->context, "'%s'", value) : "the end of the line");
    return choice->is_given;
}

/* `nest NAME`, or `CHOICE = NUMBER`. */
static bool read_version_1_line(reader *r, char *line)
{
    const char *nest = after_word(line, "nest");
    char *equals = strchr(line, '=');
    if (nest) {
        r->nest = nest;
        return true;
    }
    if (!equals || equals == line) {
        ptoc_error(r->context, r->where,
                   "expected 'kernel NAME', 'nest NAME' or 'CHOICE = NUMBER'; actions need the heading '%s %d'",
                   heading, VERSION);
        return false;
    }
    *equals = '\0';
    const char *knob = trimmed(line);
    if (!r->nest) {
        ptoc_error(r->context, r->where, "%s needs a 'nest NAME' line before it", knob);
        return false;
    }
    return give_value(r, ptoc_choice_of(r->context, r->schedule, r->nest, knob), knob, ptoc_generic_action(knob),
                      trimmed(equals + 1));
}

static const ptoc_action *find_action(const char *verb, const char *object)
{
    for (const ptoc_action *action = ptoc_all_actions(); action->knob; action++)
        if (strcmp(action->verb, verb) == 0 && (!object || strcmp(action->object, object) == 0))
            return action;
    return NULL;
}

/* The forms that a verb takes, or with NULL the verbs. */
static const char *list_actions(ptoc_context *context, const char *verb)
{
    ptoc_text list = {.context = context};
    for (const ptoc_action *action = ptoc_all_actions(); action->knob; action++) {
        if (!verb && action == find_action(action->verb, NULL))
            ptoc_print(&list, "%s, ", action->verb);
        else if (verb && action == find_action(verb, action->object))
            ptoc_print(&list, "%s'%s'", list.length ? " or " : "", ptoc_action_head(context, *action, "OP"));
    }
    return ptoc_text_string(&list);
}

/* `VERB OP OBJECT VALUE`. Some actions have no object, and a switch with no value is on. */
static bool read_action(const reader *r, char *line)
{
    ptoc_context *context = r->context;
    const bool is_like_version_1 = strchr(line, '=') || after_word(line, "nest");
    const char *verb = take_word(&line), *op = take_word(&line), *object = take_word(&line), *value = line;
    const ptoc_action generic = ptoc_generic_action(object), *bare = find_action(verb, "");
    const ptoc_action *action = strcmp(verb, PTOC_GENERIC_VERB) == 0 && *object ? &generic : find_action(verb, object);
    if (!action && bare && !*value) {
        action = bare;
        value = object;
    }
    if (action && *op)
        return give_value(r, ptoc_entry_for_action(context, r->schedule, *action, op),
                          ptoc_action_head(context, *action, op), *action,
                          !*value && action->value == PTOC_SWITCH_VALUE ? "on" : value);
    if (is_like_version_1)
        ptoc_error(context, r->where, "expected an action; 'nest' and '=' need the heading '%s 1'", heading);
    else if (strcmp(verb, PTOC_GENERIC_VERB) == 0)
        ptoc_error(context, r->where, "expected '%s OP CHOICE NUMBER'", verb);
    else if (find_action(verb, NULL))
        ptoc_error(context, r->where, "expected %s, and then a value", list_actions(context, verb));
    else
        ptoc_error(context, r->where, "expected 'kernel NAME' or an action, found '%s'; the actions are %s%s", verb,
                   list_actions(context, NULL), PTOC_GENERIC_VERB);
    return false;
}

static bool read_line(reader *r, char *line)
{
    if (!r->schedule->version)
        return read_heading(r, line);
    const char *kernel = after_word(line, "kernel");
    if (!kernel)
        return r->schedule->version == 1 ? read_version_1_line(r, line) : read_action(r, line);
    r->schedule->kernel = kernel;
    r->schedule->kernel_location = r->where;
    return true;
}

bool ptoc_read_schedule(ptoc_context *context, const ptoc_source *source, ptoc_schedule *schedule)
{
    reader r = {context, schedule, .where = {source, 0, 1}};
    const char *next = source->text;
    while (*next) {
        r.where.line++;
        r.where.column = (int)strspn(next, " \t") + 1;
        char *line = trimmed(ptoc_copy_string(context, next, strcspn(next, "#\n")));
        if (*line && !read_line(&r, line))
            return false;
        next += strcspn(next, "\n");
        next += *next == '\n';
    }
    r.where = (ptoc_location){source, 1, 1};
    return schedule->version || read_heading(&r, (char[]){""});
}

/* Should two choices of one op be spelt alike, the later one is written as the generic action. */
static void print_choice(ptoc_text *text, const ptoc_choice *choice, ptoc_map *written)
{
    ptoc_context *context = text->context;
    ptoc_action action = ptoc_action_of(choice->knob);
    const char *head = ptoc_action_head(context, action, choice->nest);
    void **is_written = ptoc_map_slot(context, written, head, strlen(head));
    if (*is_written)
        action = ptoc_generic_action(choice->knob);
    *is_written = text;
    ptoc_print(text, "%-*s # %s\n", COMMENT_COLUMN,
               ptoc_action_text(context, action, choice->nest, ptoc_effective_value(choice)),
               ptoc_options_text(context, action, choice));
}

void ptoc_print_schedule(ptoc_text *text, const ptoc_schedule *schedule, const char *kernel)
{
    ptoc_print(text, "%s %d\nkernel %s\n", heading, VERSION, ptoc_schedule_word(text->context, kernel));
    /* Several passes may ask about one op. Its actions are gathered into one paragraph. */
    ptoc_context *context = text->context;
    PTOC_ARRAY(ptoc_text *) paragraphs = {0};
    ptoc_map by_op = {0}, written = {0};
    ptoc_foreach (entry, &schedule->choices) {
        if (!(*entry)->was_asked)
            continue;
        void **paragraph = ptoc_map_slot(context, &by_op, (*entry)->nest, strlen((*entry)->nest));
        if (!*paragraph) {
            ptoc_text *added = *paragraph = ptoc_new(context, ptoc_text);
            added->context = context;
            ptoc_push(context, &paragraphs, added);
        }
        print_choice(*paragraph, *entry, &written);
    }
    ptoc_foreach (paragraph, &paragraphs)
        ptoc_print(text, "\n%s", ptoc_text_string(*paragraph));
}
