/* --verify-diagnostics: comments such as `# expected-error@+1 {{is never assigned}}` say what must be reported. */
#ifndef PTOC_OPT_EXPECTATIONS_H
#define PTOC_OPT_EXPECTATIONS_H

#include "ptoc/context.h"

typedef struct {
    ptoc_severity severity;
    int line;
    const char *words;
    bool is_met;
} expectation;

typedef PTOC_ARRAY(expectation) expectation_list;

expectation_list find_expectations(ptoc_context *context, const char *text);

/* False if no unmet expectation fits. A diagnostic with no location fits one on any line. */
bool meet_expectation(expectation_list *expectations, const ptoc_diagnostic *diagnostic);

/* Prints those that were not met, and returns true if there are none. */
bool report_unmet(const expectation_list *expectations, const char *path);

#endif
