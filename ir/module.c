/* The entry points that serve every level of IR. */
#include "ir/text/text.h"
#include "ptoc/graph.h"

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
    else if (module->level == PTOC_LEVEL_LOOP)
        ptoc_write_loops(&writer);
    else
        ptoc_write_program(&writer);
}

ptoc_module *ptoc_parse_module(ptoc_context *context, const ptoc_source *source)
{
    ptoc_reader reader = ptoc_open_reader(context, source);
    ptoc_read_contract(&reader);
    if (ptoc_looking_at(&reader, "graph")) {
        ptoc_read_graph(&reader);
    } else if (ptoc_looking_at(&reader, "loops")) {
        reader.module->level = PTOC_LEVEL_LOOP;
        ptoc_read_loops(&reader);
    } else if (ptoc_looking_at(&reader, "program")) {
        reader.module->level = PTOC_LEVEL_TILE;
        ptoc_read_program(&reader);
    } else {
        ptoc_fail_expected(&reader, "a dim, a tensor, 'graph', 'loops' or 'program'");
    }
    if (reader.token.kind != PTOC_TOKEN_END)
        ptoc_fail_expected(&reader, "the end of the file");
    return reader.failed ? NULL : reader.module;
}

bool ptoc_verify(const ptoc_module *module)
{
    ptoc_module view = *module;
    view.context = ptoc_context_create_scratch(module->context);
    bool is_sound = module->level == PTOC_LEVEL_GRAPH  ? ptoc_verify_graph(&view)
                    : module->level == PTOC_LEVEL_LOOP ? ptoc_verify_loops(&view)
                                                       : ptoc_verify_program(&view);
    ptoc_context_destroy(view.context);
    return is_sound;
}
