#include "tools/ptoc-opt/expectations.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const markers[] = {
    [PTOC_ERROR] = "expected-error", [PTOC_WARNING] = "expected-warning", [PTOC_NOTE] = "expected-note"};

static void find_in_line(ptoc_context *context, const char *line, int number, expectation_list *expectations)
{
    const char *comment = strchr(line, '#');
    for (int severity = 0; comment && severity < PTOC_COUNT(markers); severity++) {
        const char *marker = strstr(comment, markers[severity]);
        const char *open = marker ? strstr(marker, "{{") : NULL;
        const char *close = open ? strstr(open, "}}") : NULL;
        if (!close)
            continue;
        const char *after = marker + strlen(markers[severity]);
        int offset = *after == '@' ? (short)strtol(after + 1, NULL, 10) : 0;
        const char *words = ptoc_copy_string(context, open + 2, (size_t)(close - open - 2));
        ptoc_push(context, expectations, (expectation){(ptoc_severity)severity, number + offset, words, false});
    }
}

expectation_list find_expectations(ptoc_context *context, const char *text)
{
    expectation_list expectations = {0};
    for (int number = 1; *text; number++) {
        size_t length = strcspn(text, "\n");
        find_in_line(context, ptoc_copy_string(context, text, length), number, &expectations);
        text += length + (text[length] == '\n');
    }
    return expectations;
}

bool meet_expectation(expectation_list *expectations, const ptoc_diagnostic *diagnostic)
{
    ptoc_foreach (expected, expectations) {
        bool is_in_place = !diagnostic->location.line || diagnostic->location.line == expected->line;
        if (!expected->is_met && is_in_place && expected->severity == diagnostic->severity &&
            strstr(diagnostic->message, expected->words)) {
            expected->is_met = true;
            return true;
        }
    }
    return false;
}

bool report_unmet(const expectation_list *expectations, const char *path)
{
    bool all_met = true;
    ptoc_foreach (expected, expectations) {
        if (!expected->is_met)
            fprintf(stderr, "%s:%d: error: %s {{%s}} was not reported\n", path, expected->line,
                    markers[expected->severity], expected->words);
        all_met &= expected->is_met;
    }
    return all_met;
}
