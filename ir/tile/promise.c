#include "ir/tile/promise.h"

#include "ir/expr/sizes.h"

void ptoc_set_promised_tensor(ptoc_context *context, ptoc_step *promise, ptoc_tensor *tensor)
{
    const ptoc_extent *one = ptoc_int(context, 1);
    promise->argument_count = 1;
    promise->arguments = ptoc_new(context, ptoc_argument);
    promise->arguments[0] = ptoc_window_argument(
        (ptoc_window){tensor, ptoc_int(context, 0), tensor->type->dtype, .rows = one, .columns = one, .stride = one});
}

void ptoc_emit_promise(ptoc_emitter *e, ptoc_tensor *tensor, const ptoc_extent *run, const ptoc_extent *part,
                       const char *text)
{
    ptoc_step *promise = ptoc_emit_step(e, PTOC_STEP_PROMISE);
    ptoc_set_promised_tensor(e->module->context, promise, tensor);
    promise->limit = run;
    promise->value = part;
    promise->text = ptoc_format(e->module->context, "%s", text);
}

const ptoc_extent *ptoc_promised_bytes(const ptoc_step *promise)
{
    return ptoc_span_bytes(promise->value->context, ptoc_promised_tensor(promise));
}
