/* What the functions and calls of the loop IR and of the tile IR have in common as text. */
#include "ir/text/text.h"

#include <string.h>

void ptoc_write_stage_renamings(ptoc_writer *w, const ptoc_stage_renamings *stages)
{
    for (int i = 0; i < stages->count; i++) {
        ptoc_write(w, "%s", i ? ", " : " stages ");
        ptoc_write_name(w, stages->items[i].in_function);
        ptoc_write(w, " as ");
        ptoc_write_name(w, stages->items[i].at_call);
    }
}

ptoc_stage_renamings ptoc_read_stage_renamings(ptoc_reader *r)
{
    ptoc_stage_renamings stages = {0};
    for (bool more = ptoc_accept(r, "stages"); more; more = ptoc_accept(r, ",")) {
        ptoc_stage_renaming renaming = {.in_function = ptoc_read_name(r)};
        ptoc_expect(r, "as");
        renaming.at_call = ptoc_read_name(r);
        ptoc_push(r->context, &stages, renaming);
    }
    return stages;
}

void ptoc_define_parameter(ptoc_reader *r, ptoc_hidden_names *hidden, ptoc_name_space space, const char *name,
                           void *object)
{
    ptoc_push(r->context, hidden,
              (ptoc_hidden_name){space, name, ptoc_map_get(&r->objects[space], name, strlen(name))});
    ptoc_define_name(r, space, name, object);
}

void ptoc_restore_names(ptoc_reader *r, ptoc_hidden_names *hidden)
{
    while (hidden->count > 0) {
        ptoc_hidden_name outer = hidden->items[--hidden->count];
        ptoc_define_name(r, outer.space, outer.name, outer.object);
    }
}

/* `input in: f32[4]` is a tensor whose name is `in`. */
bool ptoc_at_integer_parameter(const ptoc_reader *r)
{
    ptoc_reader ahead = *r;
    ahead.failed = true; /* so that a fault is not reported twice */
    ptoc_advance(&ahead);
    if (!ptoc_looking_at(&ahead, "in"))
        return false;
    ptoc_advance(&ahead);
    return !ptoc_looking_at(&ahead, ":");
}
