/* A whole model: its bytes, its opset and its inputs, and the importer's entry point. */
#include "frontend/onnx/importer.h"

#include "frontend/writer/identifiers.h"

#include <string.h>

enum { NEWEST_OPSET = 29, MOST_ATTEMPTS = 200 };

/* The context frees nothing, and a crafted file can make protobuf-c copy its arrays over and over. */
typedef struct {
    ptoc_context *context;
    size_t left;
} memory_budget;

static void *allocate(void *user, size_t size)
{
    memory_budget *budget = user;
    if (size > budget->left)
        return NULL;
    budget->left -= size;
    return ptoc_allocate(budget->context, size, 1);
}

static void keep(void *user, void *memory)
{
    (void)user, (void)memory;
}

static const Onnx__Model *unpack(onnx_importer *im)
{
    enum { MOST_GROWTH = 256, LEAST_BUDGET = 1 << 16 };
    size_t size = im->request->size;
    if (size > INT32_MAX)
        onnx_fail(im, "an ONNX file holds at most 2 GiB; save the weights as external data");
    ProtobufCAllocator allocator = {allocate, keep, &(memory_budget){im->context, size * MOST_GROWTH + LEAST_BUDGET}};
    const Onnx__Model *model = onnx__model__unpack(&allocator, size, im->request->bytes);
    if (!model)
        onnx_fail(im, "this is not an ONNX model, or it is damaged or cut short");
    if (!model->graph)
        onnx_fail(im, "this is not an ONNX model: it has no graph");
    if (model->graph->n_sparse_initializers)
        onnx_fail(im, "sparse initializers are not supported");
    if (!model->graph->n_outputs)
        onnx_fail(im, "the model has no output");
    return model;
}

static void read_opset(onnx_importer *im, const Onnx__Model *model)
{
    for (size_t i = 0; i < model->n_opsets; i++)
        if (!*model->opsets[i]->domain || strcmp(model->opsets[i]->domain, "ai.onnx") == 0)
            im->opset = model->opsets[i]->version;
    if (im->opset < 1)
        onnx_fail(im, "the model does not say which opset it uses");
    if (im->opset > NEWEST_OPSET && im->may_clamp) /* only in the first import */
        ptoc_warning(im->context, (ptoc_location){.source = im->source},
                     "opset %lld is newer than this ptoc; its operators are read as in opset %d", (long long)im->opset,
                     NEWEST_OPSET);
}

static void check_input(onnx_importer *im, const Onnx__Port *input)
{
    const Onnx__TensorType *type = input->type ? input->type->tensor : NULL;
    if (!type)
        onnx_fail(im, "the input '%s' is not a tensor", input->name);
    if (!type->shape)
        onnx_fail(im, "the input '%s' has no shape", input->name);
    if (type->shape->n_axes > ONNX_MAX_RANK)
        onnx_fail(im, "the input '%s' has %zu axes, more than the limit of %d", input->name, type->shape->n_axes,
                  ONNX_MAX_RANK);
}

typedef PTOC_ARRAY(const Onnx__Port *) port_list;

/* An input that has an initializer is a weight. */
static port_list find_inputs(onnx_importer *im)
{
    ptoc_map stored = {0};
    for (size_t i = 0; i < im->graph->n_initializers; i++) {
        const char *name = im->graph->initializers[i]->name;
        *ptoc_map_slot(im->context, &stored, name, strlen(name)) = im;
    }
    port_list inputs = {0};
    for (size_t i = 0; i < im->graph->n_inputs; i++) {
        const Onnx__Port *input = im->graph->inputs[i];
        if (ptoc_map_get(&stored, input->name, strlen(input->name)))
            continue;
        check_input(im, input);
        onnx_collect_dims(im, input);
        ptoc_push(im->context, &inputs, input);
    }
    return inputs;
}

static void import_input(onnx_importer *im, const Onnx__Port *input)
{
    onnx_shape shape = {0};
    while ((size_t)shape.rank < input->type->tensor->shape->n_axes)
        onnx_append_axis(im, &shape, onnx_input_size(im, input, shape.rank));
    onnx_value *value = onnx_new_value(im, (onnx_type)input->type->tensor->element, &shape);
    value->drawn_from = value;
    onnx_name(im, input->name, value);
    ptoc_push(im->context, &im->values.inputs, value);
}

static void import_graph(onnx_importer *im, const port_list *inputs)
{
    memset(&im->values, 0, sizeof im->values);
    im->values.functions.context = im->context;
    im->node = NULL;
    onnx_start_dims(im);
    ptoc_foreach (input, inputs)
        import_input(im, *input);
    for (size_t i = 0; i < im->graph->n_initializers; i++)
        onnx_name(im, im->graph->initializers[i]->name, onnx_stored_value(im, im->graph->initializers[i]));
    for (size_t i = 0; i < im->graph->n_nodes; i++)
        onnx_import_node(im, im->graph->nodes[i]);
    onnx_check_ranges(im);
}

typedef struct {
    onnx_importer importer;
    port_list inputs;
    int attempts;
    const ptoc_onnx_model *model;
} job;

static bool run_job(ptoc_context *context, void *user)
{
    (void)context;
    job *work = user;
    onnx_importer *im = &work->importer;
    switch (setjmp(im->exit)) {
    case ONNX_FAILED:
        return false;
    case ONNX_NARROWED:
        if (++work->attempts > MOST_ATTEMPTS)
            onnx_fail(im, "the model ties its dims together in too many ways; fix some with -D");
        break;
    default: {
        const Onnx__Model *model = unpack(im);
        im->graph = model->graph;
        onnx_check_operators(im);
        read_opset(im, model);
        pto_reserve_built_in_names(im->context, &im->identifiers);
        work->inputs = find_inputs(im);
        onnx_apply_ranges(im);
    }
    }
    import_graph(im, &work->inputs);
    work->model = onnx_write_program(im);
    return true;
}

const ptoc_onnx_model *ptoc_import_onnx(ptoc_context *context, const ptoc_onnx_request *request)
{
    const job fresh = {
        .importer = {.context = context, .request = request, .source = &(ptoc_source){.path = request->path}}};
    job work = fresh;
    work.importer.may_clamp = true;
    if (ptoc_guard(context, run_job, &work))
        return work.model;
    if (!work.importer.has_clamped)
        return NULL;
    /* Later nodes can work out less from a length such as min(N, 4) than from 4. */
    work = fresh;
    return ptoc_guard(context, run_job, &work) ? work.model : NULL;
}

void ptoc_complete_onnx_module(ptoc_module *module, const ptoc_onnx_model *model)
{
    for (int i = 0; i < model->arguments.count; i++) {
        module->tensors.items[i]->label = model->arguments.items[i].name;
        module->tensors.items[i]->contents = model->arguments.items[i].contents;
    }
    module->quantizations = model->quantizations;
}
