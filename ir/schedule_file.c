#include "ir/schedule_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char heading[] = "ptoc schedule", blanks[] = " \t\r";
enum { VERSION = 1, COMMENT_COLUMN = 28 };

typedef struct {
    ptoc_context *context;
    ptoc_schedule *schedule;
    ptoc_location where;
    bool has_heading;
    const char *nest;
} reader;

static char *trimmed(char *text)
{
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length > 0 && strchr(blanks, text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* What follows the word, or NULL if the line does not start with it. */
static char *after_word(char *line, const char *word)
{
    const size_t length = strlen(word);
    return strncmp(line, word, length) == 0 && line[length] && strchr(blanks, line[length]) ? trimmed(line + length)
                                                                                            : NULL;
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
    const char *version = after_word(line, heading);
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
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    reader r = {context, schedule, .where = {source, 0, 1}};
    const char *next = source->text;
    if (strncmp(next, byte_order_mark, strlen(byte_order_mark)) == 0)
        next += strlen(byte_order_mark);
    while (*next) {
        r.where.line++;
        r.where.column = (int)strspn(next, " \t") + 1;
        char *line = trimmed(ptoc_copy_string(context, next, strcspn(next, "#\r\n")));
        if (*line && !read_line(&r, line))
            return false;
        next += strcspn(next, "\r\n");
        next += *next == '\r';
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
               ptoc_format(text->context, "  %s = %" PRId64, choice->knob, choice->value));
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

static void report_unasked(ptoc_context *context, const ptoc_schedule *schedule, const ptoc_choice *choice)
{
    const char *knobs = asked_names(context, schedule, choice->nest), *nests = asked_names(context, schedule, NULL);
    if (*knobs)
        ptoc_error(context, choice->location, "the schedule does not fit the program: %s has no choice '%s'; it has %s",
                   choice->nest, choice->knob, knobs);
    else
        ptoc_error(context, choice->location, "the schedule does not fit the program: there is no nest '%s'; it has %s",
                   choice->nest, *nests ? nests : "none");
}

bool ptoc_check_schedule_fits(ptoc_context *context, const ptoc_schedule *schedule, const char *kernel)
{
    if (schedule->kernel && strcmp(schedule->kernel, writable_name(context, kernel)) != 0) {
        ptoc_error(context, schedule->kernel_location,
                   "the schedule does not fit the program: it is for the kernel %s, and this is %s", schedule->kernel,
                   kernel);
        return false;
    }
    ptoc_foreach (entry, &schedule->choices) {
        if ((*entry)->is_given && !(*entry)->was_asked) {
            report_unasked(context, schedule, *entry);
            ptoc_note(context, (ptoc_location){0},
                      "remove it, or make a new schedule with `ptoc tune` or `--emit schedule`");
            return false;
        }
    }
    return true;
}
