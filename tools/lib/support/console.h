/* What commands show: diagnostics, colour, a line of progress and JSON. */
#ifndef PTOC_TOOLS_CONSOLE_H
#define PTOC_TOOLS_CONSOLE_H

#include "tools/lib/support/progress.h"

#include <jansson.h>
#include <stdio.h>

typedef enum { COLOUR_RED = 31, COLOUR_GREEN = 32, COLOUR_YELLOW = 33 } text_colour;

bool is_terminal(int descriptor); /* and no dumb one */

/* Prints in colour only on a terminal, and never under NO_COLOR. */
void print_coloured(FILE *stream, text_colour colour, const char *text);

/* Runs `work` under a guard, in a new context whose diagnostics go to standard error. A program that is built
 * several times warns only once. */
bool run_with_console(bool (*work)(ptoc_context *context, void *user), void *user);

/* Until it is called with NULL, errors and their notes also go into the text, without colour. */
void copy_errors_to(ptoc_text *text);

/* Prints to standard output, and releases the value. */
void print_json(json_t *value);

void append_json(ptoc_text *text, const json_t *value); /* laid out as print_json does it */

/* A JSON string for any bytes: what is not UTF-8 becomes '?'. */
json_t *json_text(const char *text);
json_t *json_text_or_null(const char *text);

#endif
