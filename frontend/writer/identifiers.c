#include "frontend/writer/identifiers.h"

#include "ptoc/dtype.h"

#include <ctype.h>
#include <string.h>

static char *as_identifier(ptoc_context *context, const char *wish)
{
    char *name = ptoc_format(context, "%s%s", isalpha((unsigned char)*wish) || *wish == '_' ? "" : "v", wish);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
    return name;
}

static bool is_keyword(const char *name)
{
    static const char *const keywords[] = {"and", "assert", "else",   "for",  "if",    "in",  "is",
                                           "not", "or",     "return", "True", "False", "None"};
    for (int i = 0; i < PTOC_COUNT(keywords); i++)
        if (strcmp(name, keywords[i]) == 0)
            return true;
    return false;
}

const char *pto_claim_identifier(ptoc_context *context, ptoc_map *taken, const char *wish)
{
    const char *stem = as_identifier(context, wish);
    const char *name = stem;
    int *next = ptoc_map_get(taken, stem, strlen(stem));
    next = next ? next : ptoc_new(context, int);
    while (is_keyword(name) || ptoc_map_get(taken, name, strlen(name)))
        name = ptoc_format(context, "%s_%d", stem, ++*next);
    *ptoc_map_slot(context, taken, name, strlen(name)) = ptoc_new(context, int);
    return name;
}

void pto_reserve_built_in_names(ptoc_context *context, ptoc_map *taken)
{
    static const char *const names[] = {"inf", "nan", "F", "torch", "math"};
    for (int dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++)
        pto_claim_identifier(context, taken, ptoc_dtype_name((ptoc_dtype)dtype));
    for (int i = 0; i < PTOC_COUNT(names); i++)
        pto_claim_identifier(context, taken, names[i]);
}
