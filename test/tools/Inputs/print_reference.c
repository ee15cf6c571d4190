/* print-reference FILE [NAME=FILE]...
 *
 * Prints each output of the reference on a line, in full precision. The inputs are as for `ptoc run`; if none is given,
 * they are drawn at the first sizes of the sweep. An unspecified element is `?`. */
#include "tools/lib/driver/driver.h"
#include "tools/lib/driver/points.h"
#include "tools/lib/driver/run_inputs.h"
#include "tools/lib/support/console.h"
#include "tools/lib/tensors/draw.h"
#include "tools/lib/validate/compare.h"

static bool print_reference(ptoc_context *context, void *user)
{
    const char *const *words = user;
    int count = 0;
    while (words[count])
        count++;
    const ptoc_module *module = load_module(&(build_settings){.context = context}, words[0]);
    if (!module)
        return false;
    tensor_data *arguments = ptoc_new_array(context, tensor_data, module->tensors.count);
    int64_t *dims = unset_point(module);
    if (count == 1) {
        point_list sweep = {0};
        add_sweep(module, &sweep);
        dims = (int64_t *)sweep.items[0].dims;
        arguments = draw_arguments(context, module, dims, 0);
    } else if (!read_inputs(module, count - 1, words + 1, &(stored_tensors){0}, arguments,
                            ptoc_new_array(context, const char *, module->tensors.count)) ||
               !solve_dims(module, arguments, dims)) {
        return false;
    }
    element **results = evaluate_reference(context, module, dims, arguments, NULL);
    for (int i = 0; results && i < module->tensors.count; i++) {
        if (!results[i])
            continue;
        tensor_shape shape = shape_at(module, dims, module->tensors.items[i]->type);
        printf("%s:", module->tensors.items[i]->name);
        for (int64_t at = 0; at < element_count(&shape); at++)
            printf(" %s", is_unspecified(results[i][at])
                              ? "?"
                              : element_string(context, module->tensors.items[i]->type->dtype, results[i][at], 15));
        putchar('\n');
    }
    return results != NULL;
}

int main(int count, char **arguments)
{
    return count > 1 && run_with_console(print_reference, arguments + 1) ? STATUS_OK : STATUS_FAILED;
}
