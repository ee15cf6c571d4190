/* A program's table of options, which gives both its parser, on getopt_long, and its help. */
#ifndef PTOC_TOOLS_OPTIONS_H
#define PTOC_TOOLS_OPTIONS_H

#include "ptoc/context.h"

typedef struct {
    const char *spelling; /* such as "-o" or "--emit"; "--help" is also -h */
    enum { KIND_FLAG, KIND_TEXT, KIND_NUMBER, KIND_CHOICE } kind;
    const char *value; /* how help shows it; a choice's lists its words, as in "stream|single" */
    const char *help;
} option_info;

enum { OPERAND = -1, UNKNOWN_OPTION = -2 };

/* Set the first group and zero the rest. Only one reader can be in use at a time. */
typedef struct {
    ptoc_context *context;
    const option_info *options;
    int option_count;
    const char *const *words; /* those after the program's name */
    int word_count;
    bool is_lenient; /* a long option may be shortened, and a value may be empty */

    int option;          /* its place in the table, or OPERAND or UNKNOWN_OPTION */
    char *text;          /* a copy of the value or the operand; "" for a flag */
    int64_t number;      /* the value of a KIND_NUMBER */
    const char *problem; /* what is wrong with it, or NULL */

    struct option *long_options;
    char *letters, **argv;
    bool has_only_operands;
} option_reader;

/* Reads the next option or operand. False at the end. */
bool next_option(option_reader *reader);

enum { HELP_COLUMN = 26 };
void print_option(const option_info *info);

/* Reads a whole number, 0 or more. Returns where its digits end, or NULL. */
const char *parse_number(const char *text, int64_t *value);

#endif
