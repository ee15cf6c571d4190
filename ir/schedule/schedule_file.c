#include "ir/schedule/schedule_file.h"

#include "ir/schedule/schedule.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char heading[] = "ptoc schedule";
enum { VERSION = 1, COMMENT_COLUMN = 28 };

typedef struct {
    ptoc_context *context;
    ptoc_schedule *schedule;
    ptoc_location where;
    bool has_heading;
    const char *nest;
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

static bool parse_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0;
}

static bool read_heading(reader *r, char *line)
{
    char *kind = after_word(line, "ptoc");
    const char *version = kind ? after_word(kind, "schedule") : NULL;
    int64_t number = 0;
    if (!version || !parse_integer(version, &number))
        ptoc_error(r->context, r->where, "this is not a schedule: one begins with '%s %d'", heading, VERSION);
    else if (number != VERSION)
        ptoc_error(r->context, r->where, "this schedule is of version %s, but this ptoc reads version %d", version,
                   VERSION);
    else
        r->has_heading = true;
    return r->has_heading;
}

static bool read_choice(reader *r, const char *knob, const char *value)
{
    if (!r->nest) {
        ptoc_error(r->context, r->where, "%s needs a 'nest NAME' line before it", knob);
        return false;
    }
    ptoc_choice *choice = ptoc_choice_of(r->context, r->schedule, r->nest, knob);
    if (choice->is_given) {
        ptoc_error(r->context, r->where, "%s of %s is already given on line %d", knob, r->nest, choice->location.line);
        return false;
    }
    choice->location = r->where;
    choice->is_given = parse_integer(value, &choice->value);
    if (!choice->is_given)
        ptoc_error(r->context, r->where, "expected a whole number for %s, found '%s'", knob, value);
    return choice->is_given;
}

static bool read_line(reader *r, char *line)
{
    if (!r->has_heading)
        return read_heading(r, line);
    const char *kernel = after_word(line, "kernel"), *nest = after_word(line, "nest");
    char *equals = strchr(line, '=');
    if (kernel) {
        r->schedule->kernel = kernel;
        r->schedule->kernel_location = r->where;
    } else if (nest) {
        r->nest = nest;
    } else if (equals && equals != line) {
        *equals = '\0';
        return read_choice(r, trimmed(line), trimmed(equals + 1));
    } else {
        ptoc_error(r->context, r->where, "expected 'kernel NAME', 'nest NAME' or 'CHOICE = NUMBER'");
    }
    return kernel || nest;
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
    return r.has_heading || read_heading(&r, (char[]){""});
}

/* A kernel is named after its file, so the name may hold anything. */
static const char *writable_name(ptoc_context *context, const char *name)
{
    char *copy = ptoc_format(context, "%s", name);
    for (char *at = copy; (at = strpbrk(at, "# \t\r\n"));)
        *at = '_';
    return copy;
}

static void print_choice(ptoc_text *text, const ptoc_choice *choice)
{
    ptoc_print(text, "%-*s # ", COMMENT_COLUMN,
               ptoc_format(text->context, "  %s = %" PRId64, choice->knob, ptoc_effective_value(choice)));
    ptoc_foreach (option, &choice->options)
        ptoc_print(text, "%s%" PRId64, option == choice->options.items ? "" : ", ", *option);
    ptoc_print(text, "\n");
}

void ptoc_print_schedule(ptoc_text *text, const ptoc_schedule *schedule, const char *kernel)
{
    ptoc_print(text, "%s %d\nkernel %s\n", heading, VERSION, writable_name(text->context, kernel));
    const char *nest = NULL;
    ptoc_foreach (entry, &schedule->choices) {
        const ptoc_choice *choice = *entry;
        if (!choice->was_asked)
            continue;
        if (!nest || strcmp(nest, choice->nest) != 0)
            ptoc_print(text, "\nnest %s\n", choice->nest);
        nest = choice->nest;
        print_choice(text, choice);
    }
}

/* The knobs of a nest, or with NULL the nests. */
static const char *asked_names(ptoc_context *context, const ptoc_schedule *schedule, const char *nest)
{
    enum { LONGEST_LIST = 400 };
    ptoc_text names = {.context = context};
    ptoc_map listed = {0};
    ptoc_foreach (entry, &schedule->choices) {
        if (!(*entry)->was_asked || (nest && strcmp((*entry)->nest, nest) != 0))
            continue;
        if (names.length > LONGEST_LIST)
            return ptoc_format(context, "%s and more", ptoc_text_string(&names));
        const char *name = nest ? (*entry)->knob : (*entry)->nest;
        void **is_listed = ptoc_map_slot(context, &listed, name, strlen(name));
        if (!*is_listed)
            ptoc_print(&names, "%s%s", names.length ? ", " : "", name);
        *is_listed = *entry;
    }
    return ptoc_text_string(&names);
}

/* Every choice that a release has offered. A plugin's are known only once it has asked for them. */
static bool is_known_knob(const ptoc_schedule *schedule, const char *knob)
{
    static const char *const offered[] = {"block_rows",   "block_columns", "band",    "direct_result", "direct_left",
                                          "direct_right", "ub_percent",    "buffers", "fuse",          "rows",
                                          "tile",         "items",         "split",   "lead"};
    for (int i = 0; i < PTOC_COUNT(offered); i++)
        if (strcmp(offered[i], knob) == 0)
            return true;
    ptoc_foreach (entry, &schedule->choices)
        if ((*entry)->was_asked && strcmp((*entry)->knob, knob) == 0)
            return true;
    return false;
}

static const char *entry_text(ptoc_context *context, const ptoc_choice *choice)
{
    return ptoc_format(context, "%s = %" PRId64 " of %s", choice->knob, choice->value, choice->nest);
}

static void warn_if_adjusted(ptoc_context *context, const ptoc_choice *choice)
{
    const struct ptoc_adjustment *made = choice->replacement.reason ? &choice->replacement : &choice->cap;
    if (choice->replacement.reason || ptoc_effective_value(choice) != choice->value)
        ptoc_warning(context, choice->location, "%s is not applied, as %s; %" PRId64 " is used instead",
                     entry_text(context, choice), made->reason, made->value);
}

/* Which nests there are depends on other choices, on options and on the release, so a stale entry is no error. */
static void warn_of_unasked(ptoc_context *context, const ptoc_schedule *schedule, const ptoc_choice *choice)
{
    const char *knobs = asked_names(context, schedule, choice->nest), *nests = asked_names(context, schedule, NULL);
    if (*knobs)
        ptoc_warning(context, choice->location, "%s is ignored: here that nest has only %s",
                     entry_text(context, choice), knobs);
    else
        ptoc_warning(context, choice->location, "%s is ignored: the kernel has no nest '%s'; it has %s",
                     entry_text(context, choice), choice->nest, *nests ? nests : "none");
}

bool ptoc_check_schedule_fits(ptoc_context *context, const ptoc_schedule *schedule, const char *kernel)
{
    if (kernel && schedule->kernel && strcmp(schedule->kernel, writable_name(context, kernel)) != 0) {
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
            const char *knobs = asked_names(context, schedule, choice->nest);
            ptoc_error(context, choice->location, "%s has no choice '%s', and nor has any other nest%s%s", choice->nest,
                       choice->knob, *knobs ? "; it has " : "", knobs);
            return false;
        }
    }
    return true;
}
