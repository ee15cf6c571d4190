/* Types, and the entry points that serve both IR levels. */
#include "ir/text.h"
#include "ptoc/graph.h"

#include <assert.h>
#include <string.h>

const ptoc_type *ptoc_tensor_type(ptoc_context *context, ptoc_dtype dtype, int rank, const ptoc_extent *const *shape)
{
    assert(rank >= 0 && rank <= PTOC_MAX_RANK);
    ptoc_type type;
    memset(&type, 0, sizeof type);
    type.dtype = dtype;
    type.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        type.shape[axis] = shape[axis];
    return ptoc_intern(context, &type, sizeof type);
}

const ptoc_type *ptoc_with_dtype(ptoc_context *context, const ptoc_type *type, ptoc_dtype dtype)
{
    return type->dtype == dtype ? type : ptoc_tensor_type(context, dtype, type->rank, type->shape);
}

const char *ptoc_type_string(ptoc_context *context, const ptoc_type *type)
{
    ptoc_text text = {.context = context};
    ptoc_print(&text, "%s[", ptoc_dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        ptoc_print(&text, "%s%s", axis ? ", " : "", ptoc_extent_string(type->shape[axis]));
    ptoc_print(&text, "]");
    return ptoc_text_string(&text);
}

const ptoc_extent *ptoc_element_count(ptoc_context *context, const ptoc_type *type)
{
    const ptoc_extent *count = ptoc_int(context, 1);
    for (int axis = 0; axis < type->rank; axis++)
        count = ptoc_mul(count, type->shape[axis]);
    return count;
}

const ptoc_extent *ptoc_byte_count(ptoc_context *context, const ptoc_type *type)
{
    return ptoc_mul_int(ptoc_element_count(context, type), ptoc_dtype_bytes(type->dtype));
}

ptoc_module *ptoc_new_module(ptoc_context *context, const char *name)
{
    ptoc_module *module = ptoc_new(context, ptoc_module);
    module->context = module->scratch = context;
    module->name = name;
    module->graph = ptoc_new(context, ptoc_graph);
    return module;
}

void ptoc_print_module(ptoc_text *text, const ptoc_module *module)
{
    ptoc_writer writer = {.module = module, .text = text};
    ptoc_write_contract(&writer);
    if (module->level == PTOC_LEVEL_GRAPH)
        ptoc_write_graph(&writer);
    else
        ptoc_write_program(&writer);
}

ptoc_module *ptoc_parse_module(ptoc_context *context, const ptoc_source *source)
{
    ptoc_reader reader = ptoc_open_reader(context, source);
    ptoc_read_contract(&reader);
    if (ptoc_looking_at(&reader, "graph")) {
        ptoc_read_graph(&reader);
    } else if (ptoc_looking_at(&reader, "program")) {
        reader.module->level = PTOC_LEVEL_TILE;
        ptoc_read_program(&reader);
    } else {
        ptoc_fail_expected(&reader, "a dim, a tensor, 'graph' or 'program'");
    }
    if (reader.token.kind != PTOC_TOKEN_END)
        ptoc_fail_expected(&reader, "the end of the file");
    return reader.failed ? NULL : reader.module;
}

bool ptoc_verify(const ptoc_module *module)
{
    ptoc_module view = *module;
    view.context = ptoc_context_create_scratch(module->context);
    bool is_sound = module->level == PTOC_LEVEL_GRAPH ? ptoc_verify_graph(&view) : ptoc_verify_program(&view);
    ptoc_context_destroy(view.context);
    return is_sound;
}
