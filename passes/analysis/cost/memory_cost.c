/* What a launch asks of HBM and of L2's ports.
 *
 * L2 replaces lines at random, so a line is still there with the probability exp(-a / L), after `a` bytes more have
 * come into an L2 of `L`. */
#include "passes/analysis/cost/work.h"

#include "passes/analysis/placement.h"

#include <math.h>

void note_cached(memory_state *m, const ptoc_tensor *tensor, int64_t first, int64_t last, double bytes)
{
    ptoc_foreach (range, &m->cached) {
        if (range->tensor == tensor && range->first == first && range->last == last) {
            *range = (cached_range){tensor, first, last, fmax(range->bytes, bytes), m->allocated};
            return;
        }
    }
    ptoc_push(m->context, &m->cached, (cached_range){tensor, first, last, bytes, m->allocated});
}

/* `meanwhile` is what the launch brings into L2 before it reaches a typical one of the bytes. */
static double cached_bytes(const memory_state *m, const traffic *t, double meanwhile)
{
    double bytes = 0;
    ptoc_foreach (range, &m->cached)
        if (range->tensor == t->tensor && range->first <= t->last && t->first <= range->last)
            bytes += range->bytes * exp(-(m->allocated - range->when + meanwhile) / (double)m->chip->l2_bytes);
    return fmin(bytes, t->distinct);
}

static double whole_bytes(const ptoc_chip *chip, const ptoc_loop_buffer *in, const valuation *at)
{
    return value_at(at, in->size) * (in->loop ? in->slots * chip->groups : 1) * element_bytes(in->dtype);
}

/* No more than the buffer has, or than the index map can reach. */
static double distinct_bytes(const ptoc_chip *chip, const traffic *t, const valuation *at)
{
    return fmin(fmin(t->distinct, t->bytes), whole_bytes(chip, t->at.buffer, at));
}

static bool bypasses_l2(const memory_state *m, const traffic *t, const valuation *at)
{
    const ptoc_loop_buffer *in = t->at.buffer;
    double size = value_at(at, in->size), element = element_bytes(in->dtype);
    return m->may_bypass && in->elements_read && size * element >= SHORTEST_BYPASS_BYTES &&
           t->bytes <= size * element * 9 / 8 && t->bytes / t->bursts >= SHORTEST_BYPASS_BURST &&
           t->bytes <= t->distinct * 9 / 8 && value_at(at, in->elements_read) <= size * 9 / 8;
}

static double hbm_ns(const ptoc_memory_system *rates, const traffic *t, double bytes, double gbps)
{
    double overhead = t->bursts / t->bytes * rates->burst_overhead_bytes;
    return bytes * fmax(1 / gbps, (1 + overhead) / rates->uncached_read_gbps);
}

/* What comes into L2 between two stores to a line of a loop's slots, as a share of L2. Slots that are lost come in
 * again and push out others, so this is a fixed point. */
static double turnover_of(double slots, double others, double l2_bytes)
{
    enum { STEPS = 32 };
    double turnover = (slots + others) / l2_bytes;
    for (int i = 0; i < STEPS; i++)
        turnover = ((1 - exp(-turnover)) * slots + others) / l2_bytes;
    return turnover;
}

memory_time serve_launch(memory_state *m, const traffic_list *moved, bool stores_throughout, const valuation *at)
{
    const ptoc_memory_system *rates = &m->chip->gm;
    double l2_bytes = (double)m->chip->l2_bytes, incoming = 0, slot_bytes = 0, slot_stores = 0, workspace = 0;
    ptoc_foreach (t, moved) {
        t->distinct = distinct_bytes(m->chip, t, at);
        bool is_new = t->writes || (!t->at.buffer->loop && !bypasses_l2(m, t, at));
        incoming += is_new ? t->distinct - (t->writes ? 0 : cached_bytes(m, t, 0)) : 0;
        slot_bytes += t->writes && t->at.buffer->loop ? t->distinct : 0;
        slot_stores += t->writes && t->at.buffer->loop ? t->bytes : 0;
        workspace += t->writes && t->tensor->role == PTOC_WORKSPACE
                         ? (t->at.buffer->loop ? whole_bytes(m->chip, t->at.buffer, at) : t->distinct)
                         : 0;
    }
    m->workspace_bytes = fmax(m->workspace_bytes, workspace);
    double turnover =
        slot_bytes > 0 ? turnover_of(slot_bytes, (incoming - slot_bytes) * slot_bytes / slot_stores, l2_bytes) : 0;

    double reading = 0, writing = 0, port_reads = 0, port_writes = 0, cold_bytes = 0, loaded = 0;
    ptoc_foreach (t, moved) {
        const ptoc_loop_buffer *in = t->at.buffer;
        /* What is used again while other lines come in is lost at their rate, but at most once for each use. */
        double lost = in->loop ? (1 - exp(-turnover / (t->writes ? 1 : in->slots))) * (t->bytes - t->distinct)
                               : fmin(t->lifetime * incoming / l2_bytes * t->distinct, t->bytes - t->distinct);
        if (t->writes) {
            writing += hbm_ns(rates, t, t->distinct + lost, rates->write_gbps);
            port_writes += t->bytes;
        } else if (bypasses_l2(m, t, at)) {
            reading += hbm_ns(rates, t, t->bytes, rates->uncached_read_gbps);
            cold_bytes += t->bytes;
            loaded += t->bytes;
            continue;
        } else {
            double missed = (in->loop ? 0 : t->distinct - cached_bytes(m, t, incoming / 2)) + lost;
            reading += hbm_ns(rates, t, missed, rates->fill_gbps);
            cold_bytes += missed;
            loaded += t->bytes;
            port_reads += fmax(fmax(t->bytes, t->line_bytes), t->bursts * rates->l2_line_bytes);
        }
        double before = m->allocated;
        m->allocated += incoming / 2;
        if (!in->loop)
            note_cached(m, t->tensor, t->first, t->last, t->distinct);
        m->allocated = before;
    }
    m->allocated += incoming;

    /* Stores run ahead of HBM by a fixed amount, which is written after the launch. */
    double behind = rates->write_behind_bytes / rates->write_gbps;
    double mixing = stores_throughout && reading > 0 && writing > 0 ? rates->mixing_factor : 1;
    double hbm = reading * mixing + fmax(writing * mixing - behind, 0);
    return (memory_time){fmax(hbm, fmax(port_reads / rates->l2_read_gbps, port_writes / rates->l2_write_gbps)),
                         cold_bytes / fmax(loaded, 1), reading > 0 ? cold_bytes / (reading * mixing) : rates->fill_gbps,
                         loaded};
}
