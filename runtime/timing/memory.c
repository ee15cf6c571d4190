#include "runtime/timing/memory.h"

#include "runtime/timing/cost.h"

#include <math.h>

bool ptoc_memory_init(shared_memory *memory, const ptoc_chip *chip)
{
    *memory = (shared_memory){&chip->gm, ptoc_l2_create(chip), .last_hbm_read = -INFINITY, .last_hbm_write = -INFINITY};
    return memory->cache != NULL;
}

static double most_write_debt(const shared_memory *memory)
{
    return memory->rates->write_behind_bytes / memory->rates->write_gbps;
}

static void idle_until(shared_memory *memory, double time)
{
    if (time > memory->hbm_free) {
        memory->write_debt = later(0, memory->write_debt - (time - memory->hbm_free));
        memory->hbm_free = time;
    }
}

static double hbm_time(const shared_memory *memory, l2_outcome traffic, double gbps, double last_of_other_direction)
{
    const ptoc_memory_system *rates = memory->rates;
    const double bytes = (double)traffic.hbm_bytes, overhead = (double)traffic.hbm_rows * rates->burst_overhead_bytes;
    const double alone = later(bytes / gbps, (bytes + overhead) / rates->uncached_read_gbps);
    const bool is_mixed = memory->hbm_free < last_of_other_direction + most_write_debt(memory);
    return is_mixed ? alone * rates->mixing_factor : alone;
}

static double use_port(double *port_free, double start, double duration, double *busy_us)
{
    *busy_us += duration / 1000;
    *port_free = later(*port_free, start) + duration;
    return *port_free;
}

static service serve_read(shared_memory *memory, double start, access_kind kind, l2_outcome traffic,
                          ptoc_stage_time *totals)
{
    const ptoc_memory_system *rates = memory->rates;
    service result = {start, rates->hit_latency_ns};
    if (kind == CACHED_READ)
        result.served = use_port(&memory->l2_read_free, start, (double)traffic.line_bytes / rates->l2_read_gbps,
                                 &totals->l2_read_us);
    if (traffic.hbm_bytes == 0)
        return result;
    *(kind == CACHED_READ ? &totals->missed_bytes : &totals->uncached_bytes) += traffic.hbm_bytes;
    const double gbps = kind == CACHED_READ ? rates->fill_gbps : rates->uncached_read_gbps;
    const double duration = hbm_time(memory, traffic, gbps, memory->last_hbm_write);
    memory->last_hbm_read = use_port(&memory->hbm_free, start, duration, &totals->hbm_us);
    return (service){later(result.served, memory->last_hbm_read), rates->miss_latency_ns};
}

/* A line is charged to HBM when it becomes dirty, so one that is rewritten in L2 is charged once. */
static service serve_write(shared_memory *memory, double start, l2_outcome traffic, ptoc_stage_time *totals)
{
    const ptoc_memory_system *rates = memory->rates;
    service result = {use_port(&memory->l2_write_free, start, (double)traffic.line_bytes / rates->l2_write_gbps,
                               &totals->l2_write_us),
                      rates->hit_latency_ns};
    if (traffic.hbm_bytes == 0)
        return result;
    const double duration = hbm_time(memory, traffic, rates->write_gbps, memory->last_hbm_read);
    totals->hbm_us += duration / 1000;
    memory->write_debt += duration;
    const double overdue = memory->write_debt - most_write_debt(memory);
    if (overdue > 0) {
        memory->write_debt -= overdue;
        memory->hbm_free += overdue;
        result.served = later(result.served, memory->hbm_free);
    }
    memory->last_hbm_write = memory->hbm_free;
    return result;
}

bool ptoc_memory_serve(shared_memory *memory, double start, access_kind kind, uint64_t address, access_shape shape,
                       ptoc_stage_time *totals, service *result)
{
    l2_outcome traffic;
    if (!ptoc_l2_access(memory->cache, kind, address, shape, &traffic))
        return false;
    const int64_t bytes = (int64_t)shape.rows * shape.row_bytes;
    *(kind == CACHED_WRITE ? &totals->written_bytes : &totals->read_bytes) += bytes;
    if (kind == UNCACHED_READ)
        traffic = (l2_outcome){.hbm_bytes = bytes, .hbm_rows = shape.rows};
    idle_until(memory, start);
    *result = kind == CACHED_WRITE ? serve_write(memory, start, traffic, totals)
                                   : serve_read(memory, start, kind, traffic, totals);
    return true;
}
