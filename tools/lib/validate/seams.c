#include "tools/lib/validate/seams.h"

#include "passes/graph/extract.h"
#include "tools/lib/tensors/draw.h"
#include "tools/lib/validate/compare.h"

#include <string.h>

const ptoc_module *parse_in_stages(const build_settings *settings, const source_file *file)
{
    ptoc_module *whole = parse_whole_source(settings, file);
    if (whole && whole->level != PTOC_LEVEL_GRAPH) {
        fail(settings->context, "%s is loop or tile IR, which has no stages to take apart", file->source.path);
        return NULL;
    }
    return whole && ptoc_run_pipeline(whole, &settings->options, NULL, "decompose") ? whole : NULL;
}

const ptoc_module *parse_reference(const build_settings *settings, const source_file *file)
{
    ptoc_module *module = parse_source(settings, file);
    const ptoc_op *second =
        module && module->level == PTOC_LEVEL_GRAPH ? find_second_derivative(settings->context, module->graph) : NULL;
    if (!second)
        return module;
    ptoc_warning(settings->context, second->location,
                 "the reference takes no second derivatives, so it follows the compiler's own rules for every 'grad'");
    return differentiate_module(settings, module) ? module : NULL;
}

void remember_tensors(ptoc_context *context, ptoc_map *known, const ptoc_module *module, const tensor_data *arguments)
{
    for (int i = 0; i < module->tensors.count; i++) {
        const char *name = module->tensors.items[i]->name;
        if (arguments[i].bytes)
            *ptoc_map_slot(context, known, name, strlen(name)) = (void *)&arguments[i];
    }
}

tensor_data *recall_arguments(ptoc_context *context, const ptoc_map *known, const ptoc_module *module,
                              const int64_t *dims)
{
    tensor_data *arguments = ptoc_new_array(context, tensor_data, module->tensors.count);
    for (int i = 0; i < module->tensors.count; i++) {
        const ptoc_tensor *tensor = module->tensors.items[i];
        arguments[i] = (tensor_data){tensor->type->dtype, shape_at(module, dims, tensor->type), NULL};
        if (tensor->contents)
            arguments[i].bytes = (void *)tensor->contents;
        else if (tensor->role != PTOC_OUTPUT)
            arguments[i].bytes = ((const tensor_data *)ptoc_map_get(known, tensor->name, strlen(tensor->name)))->bytes;
    }
    return arguments;
}

const tensor_data *draw_with_seams(ptoc_context *context, const ptoc_module *whole, const ptoc_module *part,
                                   const int64_t *dims, uint64_t seed)
{
    if (!whole)
        return draw_arguments(context, part, dims, seed);
    ptoc_map known = {0};
    remember_tensors(context, &known, whole, draw_arguments(context, whole, dims, seed));
    ptoc_foreach (stage, &whole->graph->stages) {
        if (strcmp((*stage)->name, part->graph->stages.items[0]->name) == 0)
            break;
        const ptoc_module *earlier = ptoc_extract_stage(whole, *stage);
        const tensor_data *arguments = recall_arguments(context, &known, earlier, dims);
        element **results = evaluate_reference(context, earlier, dims, arguments, NULL);
        if (!results)
            return NULL;
        remember_tensors(context, &known, earlier, store_results(context, earlier, arguments, results));
    }
    return recall_arguments(context, &known, part, dims);
}
