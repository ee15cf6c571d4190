#include "passes/lower/vector/direct.h"

static extent position_along(writer *w, int axis)
{
    return resolve(w->t, ptoc_of(w->t->context, w->n->space.symbols[axis]));
}

void receive_directly(writer *w, ptoc_tile to, ptoc_address from)
{
    const ptoc_nest *n = w->n;
    ptoc_tile part = direct_slot(w->t, from.buffer);
    extent sibling = ptoc_of(w->t->context, w->t->module->program->sibling), first = position_along(w, n->column);
    if (n->row != PTOC_NO_AXIS && (ptoc_axes_of(&n->space, from.offset) & ptoc_axis_bit(n->row)))
        first = ptoc_add(first, ptoc_mul_int(position_along(w, n->row), part.columns));
    first = ptoc_sub(first, ptoc_mul(sibling, ptoc_mul_int(resolve(w->t, state_of(w->t, from.buffer)->direct->share),
                                                           part.columns)));
    part.offset = ptoc_add(part.offset, ptoc_mul_int(first, sizeof(float)));
    part.columns = to.rows == 1 ? (int)min64(to.columns, (int64_t)part.rows * part.columns) : part.columns;
    part.rows = (int)min64(to.rows, part.rows);
    part.valid_rows = to.valid_rows;
    part.valid_columns = to.valid_columns;
    copy_tile(w, to, part);
}

/* The fractals are made at their declared height, since the library spaces them by the valid one. */
void send_directly(writer *w, ptoc_tile from, ptoc_address to)
{
    ptoc_tile slot = direct_slot(w->t, to.buffer);
    if (slot.layout == PTOC_ZN)
        slot = whole_tile((ptoc_tile){.buffer = slot.buffer,
                                      .offset = slot.offset,
                                      .dtype = slot.dtype,
                                      .layout = PTOC_NZ,
                                      .rows = slot.columns,
                                      .columns = slot.rows});
    int rows = (int)align_up(from.rows, FRACTAL);
    ptoc_tile fractals = claim_tile(w, (purpose){"fractals", from.dtype, w->g.slots}, rows, from.columns,
                                    tiler_int(w->t, rows), from.valid_columns);
    fractals.layout = PTOC_NZ;
    ptoc_emit(w->e, PTOC_TMOV, ptoc_tile_argument(fractals), ptoc_tile_argument(from));
    fractals.valid_rows = from.valid_rows;
    ptoc_emit(w->e, PTOC_TINSERT, ptoc_tile_argument(slot), ptoc_tile_argument(fractals),
              ptoc_extent_argument(position_along(w, w->n->row)),
              ptoc_extent_argument(position_along(w, w->n->column)));
}
