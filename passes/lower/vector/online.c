/* Online reductions. Where a row does not fit UB, `sum(f * exp(x - amax(x)))` would take a reduction loop for the
 * maximum and another for the sum. It is made in the maximum's loop instead, relative to the maximum so far, and is
 * rescaled whenever that grows:
 *
 *     sum(f * exp(x - new)) = sum(f * exp(x - old)) * exp(old - new)
 *
 * In a nest that `with_online_sums` gives, such a sum has the maximum as its second operand, and the exponent's
 * factor as its constant. */
#include "passes/lower/vector/writer.h"

#include <float.h>
#include <math.h>

static bool is_binary(const ptoc_node *each, ptoc_opcode opcode)
{
    return each->is.kind == PTOC_NODE_BINARY && each->is.opcode == opcode;
}

/* The maximum, for an exponent that is `rate * (x - amax(x))` with a positive rate; else NULL. */
static ptoc_node *maximum_in_exponent(const ptoc_nest *n, const ptoc_node *exponent, double *rate)
{
    *rate = 1;
    bool is_scaled = is_binary(exponent, PTOC_TMUL) || is_binary(exponent, PTOC_TDIV);
    if (is_scaled && exponent->is.operands[1]->is.kind == PTOC_NODE_CONSTANT) {
        double factor = exponent->is.operands[1]->is.constant;
        *rate = is_binary(exponent, PTOC_TMUL) ? factor : 1 / factor;
        exponent = exponent->is.operands[0];
    }
    if (!is_binary(exponent, PTOC_TSUB) || !(*rate > 0 && isnormal((float)*rate)))
        return NULL;
    ptoc_node *x = exponent->is.operands[0], *maximum = exponent->is.operands[1];
    bool is_maximum = maximum->is.kind == PTOC_NODE_REDUCE && maximum->is.opcode == PTOC_TMAX;
    return is_maximum && maximum->is.operands[0] == x && !(n->reduction & ~x->axes) ? maximum : NULL;
}

/* The same for a term that is such an exponential, times or over factors that are known before the maximum is. */
static ptoc_node *maximum_in_term(const ptoc_nest *n, const ptoc_node *term, double *rate)
{
    int level = term->level;
    while (is_binary(term, PTOC_TMUL) || is_binary(term, PTOC_TDIV)) {
        int side = is_binary(term, PTOC_TMUL) && term->is.operands[0]->level < level;
        if (term->is.operands[1 - side]->level >= level)
            return NULL;
        term = term->is.operands[side];
    }
    bool is_exponential = term->is.kind == PTOC_NODE_UNARY && term->is.opcode == PTOC_TEXP;
    return is_exponential ? maximum_in_exponent(n, term->is.operands[0], rate) : NULL;
}

const ptoc_nest *with_online_sums(ptoc_context *context, const ptoc_nest *n)
{
    /* A tile that lies across the reduction axes would be rescaled element by element. */
    if (levels_of(n) < 2 || n->has_scan || !(n->reduction & (ptoc_axis_bit(n->row) | ptoc_axis_bit(n->column))))
        return n;
    ptoc_nest *copy = empty_copy(context, n);
    ptoc_foreach (each, &n->nodes) {
        ptoc_scalar_op is = (*each)->is;
        for (int i = 0; i < PTOC_NODE_OPERANDS && is.operands[i]; i++)
            is.operands[i] = copy->nodes.items[is.operands[i]->id];
        double rate = 1;
        bool is_sum = is.kind == PTOC_NODE_REDUCE && is.opcode == PTOC_TADD;
        ptoc_node *maximum = is_sum ? maximum_in_term(copy, is.operands[0], &rate) : NULL;
        if (maximum) {
            is.operands[1] = maximum;
            is.constant = rate;
        }
        copy->location = (*each)->location;
        ptoc_node *made = append_node(copy, is);
        made->name = (*each)->name;
        made->level = maximum ? maximum->level : made->level;
    }
    ptoc_foreach (store, &n->stores)
        ptoc_push(context, &copy->stores, store_over(store, copy->nodes.items));
    return reduction_loops_of(copy) < reduction_loops_of(n) ? copy : n;
}

bool is_online(const writer *w, const ptoc_node *reduction)
{
    ptoc_foreach (each, &w->n->nodes)
        if (maximum_of_sum(*each) && (*each == reduction || maximum_of_sum(*each) == reduction))
            return true;
    return false;
}

static held kept(held value)
{
    value.is_spent = false;
    return value;
}

/* What exponents are relative to. It is finite while all was -inf, so that no -inf is taken from -inf. */
static held reference_for(writer *w, held maximum)
{
    return combine(w, (purpose){"reference", PTOC_F32, 1}, PTOC_TMAX, kept(maximum),
                   number(ptoc_constant_argument(-FLT_MAX)));
}

/* The factor that makes a sum which is relative to `from` relative to `to`. */
static ptoc_tile rescaling(writer *w, const ptoc_node *sum, held from, held to)
{
    purpose use = {"rescaling", PTOC_F32, 1};
    held exponent = combine(w, use, PTOC_TSUB, kept(from), kept(to));
    if (sum->is.constant != 1)
        exponent = combine(w, use, PTOC_TMUL, exponent, number(ptoc_constant_argument(sum->is.constant)));
    ptoc_emit(w->e, PTOC_TEXP, ptoc_tile_argument(exponent.tile), ptoc_tile_argument(exponent.tile));
    return exponent.tile;
}

void begin_online_maximum(writer *w, const ptoc_node *maximum)
{
    held reference = claim_shape(w, (purpose){"reference", PTOC_F32, 1}, shape_of(w, w->n->parallel));
    fill_tile(w, reference.tile, ptoc_constant_argument(-FLT_MAX));
    hold(w, maximum, reference);
}

void rescale_online_sums(writer *w, const ptoc_node *maximum)
{
    held old = w->states[maximum->id].value, fresh = reference_for(w, running_now(w, maximum));
    ptoc_foreach (each, &w->n->nodes) {
        if (maximum_of_sum(*each) != maximum)
            continue;
        const node_state *state = &w->states[(*each)->id];
        ptoc_tile factor = rescaling(w, *each, old, fresh);
        emit_binary(w, PTOC_TMUL, state->running.tile, state->running.tile, factor);
        if (state->banked.buffer)
            emit_binary(w, PTOC_TMUL, state->banked, state->banked, factor);
    }
    copy_tile(w, old.tile, fresh.tile);
}

void rebase_online_sum(writer *w, const ptoc_node *sum, ptoc_tile partial, held its_maximum, held maximum)
{
    emit_binary(w, PTOC_TMUL, partial, partial, rescaling(w, sum, reference_for(w, its_maximum), maximum));
}
