/* Which sizes to run at. A point holds the sizes of a module's dynamic dims, in order of declaration. */
#ifndef PTOC_TOOLS_POINTS_H
#define PTOC_TOOLS_POINTS_H

#include "ptoc/module.h"
#include "tools/lib/support/invocation.h"

#include <jansson.h>

typedef enum { POINT_SWEEP, POINT_ASKED, POINT_EDGE, POINT_AWKWARD } point_kind;

typedef struct {
    const int64_t *dims;
    point_kind kind;
} point;
typedef PTOC_ARRAY(point) point_list;

typedef PTOC_ARRAY(const ptoc_dim *) dim_list;
dim_list dynamic_dims(const ptoc_module *module);

enum { UNSET_DIM = -1 };
int64_t *unset_point(const ptoc_module *module);

/* Reads --at into a point, in which the dims that it leaves out are unset. Reports a dim or size outside the contract.
 */
exit_status read_at(const invocation *call, const ptoc_module *module, int64_t **dims);

int64_t first_sweep_size(const ptoc_dim *dim);

/* The sweep; or with --at that one point, where a dim that is left out has its first sweep size. */
exit_status read_points(const invocation *call, const ptoc_module *module, point_list *points);

/* These add only what the list lacks. A dim with no sweep counts as sweeping its smallest size above 0. */
void add_point(const ptoc_module *module, point_list *points, point added);
void add_sweep(const ptoc_module *module, point_list *points);
/* All dims smallest, each alone largest, and all largest. */
void add_edges(const ptoc_module *module, point_list *points);
/* Sizes that leave tails in any tiling. */
void add_awkward_sizes(const ptoc_module *module, point_list *points);
/* Each dim in turn takes every size up to `largest`. The others are as in `held`, or awkward where that is unset. */
void add_every_size(const ptoc_module *module, point_list *points, int64_t largest, const int64_t *held);

const char *point_string(const ptoc_module *module, const int64_t *dims);   /* `M=256,N=128`, or "" */
json_t *point_json(const ptoc_module *module, const int64_t *dims);         /* {"M": 256, "N": 128} */
const char *range_string(ptoc_context *context, const ptoc_symbol *symbol); /* `128..4096 step 128` */

#endif
