#include "passes/analysis/names.h"

#include <string.h>

const char *ptoc_unused_name(ptoc_context *context, ptoc_map *taken, const char *wanted)
{
    const char *name = wanted;
    int *uses = ptoc_map_get(taken, wanted, strlen(wanted));
    while (ptoc_map_get(taken, name, strlen(name)))
        name = ptoc_format(context, "%s_%d", wanted, ++*uses + 1);
    *ptoc_map_slot(context, taken, name, strlen(name)) = ptoc_new(context, int);
    return name;
}
