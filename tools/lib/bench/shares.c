/* Shares out a call's time among the program's lines, however the call is cut into launches.
 *
 * Time is cut into short intervals. Each goes to the lines whose instructions keep pipes busy in it, in proportion. An
 * interval in which nothing is busy, as at a launch or a barrier, goes with the next in which something is. */
#include "tools/lib/bench/bench.h"

#include <math.h>

enum { INTERVALS = 1 << 16 };
static const double first_width_us = 0.01;

typedef struct line_use {
    const char *file;
    int line;
    ptoc_core_kind core_kind;
    double busy_us;
    struct line_use *next;
} line_use;

struct time_shares {
    ptoc_context *context;
    double width_us, first_start_us;
    line_use *intervals[INTERVALS];
};

static void add_use(time_shares *shares, line_use **interval, line_use use)
{
    line_use *found = *interval;
    while (found && (found->line != use.line || found->core_kind != use.core_kind || found->file != use.file))
        found = found->next;
    if (!found) {
        found = ptoc_new(shares->context, line_use);
        *found = (line_use){use.file, use.line, use.core_kind, .next = *interval};
        *interval = found;
    }
    found->busy_us += use.busy_us;
}

/* The call's length is not known until it ends. */
static void double_width(time_shares *shares)
{
    for (int i = 0; i < INTERVALS; i++) {
        const line_use *uses = shares->intervals[i];
        shares->intervals[i] = NULL;
        for (; uses; uses = uses->next)
            add_use(shares, &shares->intervals[i / 2], *uses);
    }
    shares->width_us *= 2;
}

static void add_span(void *user, const ptoc_span *span)
{
    time_shares *shares = user;
    while (span->end_us / shares->width_us >= INTERVALS)
        double_width(shares);
    shares->first_start_us = fmin(shares->first_start_us, span->start_us);
    const double width = shares->width_us;
    for (int i = (int)(span->start_us / width); i <= (int)(span->end_us / width); i++) {
        const double busy_us = fmin(span->end_us, (i + 1) * width) - fmax(span->start_us, i * width);
        if (busy_us > 0)
            add_use(shares, &shares->intervals[i], (line_use){span->file, span->line, span->core_kind, busy_us});
    }
}

time_shares *start_shares(ptoc_context *scratch, ptoc_tracer *tracer)
{
    time_shares *shares = ptoc_new(scratch, time_shares);
    shares->context = scratch;
    shares->width_us = first_width_us;
    shares->first_start_us = INFINITY;
    tracer->every_span = add_span;
    tracer->every_user = shares;
    return shares;
}

static void give_time(ptoc_context *context, ptoc_map *by_place, const line_use *interval, double time_us,
                      point_time *result)
{
    double total = 0;
    for (const line_use *use = interval; use; use = use->next)
        total += use->busy_us;
    for (const line_use *use = interval; use; use = use->next) {
        const intptr_t place[] = {(intptr_t)use->file, use->line, use->core_kind};
        void **slot = ptoc_map_slot(context, by_place, place, sizeof place);
        if (!*slot) {
            timed_line *line = *slot = ptoc_new(context, timed_line);
            *line = (timed_line){ptoc_intern_string(context, use->file), use->line, use->core_kind};
            ptoc_push(context, &result->lines, line);
        }
        ((timed_line *)*slot)->time_us += time_us * use->busy_us / total;
    }
}

void finish_shares(const time_shares *shares, ptoc_context *context, point_time *result)
{
    int last = INTERVALS - 1;
    while (last >= 0 && !shares->intervals[last])
        last--;
    ptoc_map by_place = {0};
    double from_us = result->start_us = fmin(shares->first_start_us, result->time_us);
    for (int i = 0; i <= last; i++) {
        if (!shares->intervals[i])
            continue;
        const double to_us = i == last ? result->time_us : (i + 1) * shares->width_us;
        give_time(context, &by_place, shares->intervals[i], to_us - from_us, result);
        from_us = to_us;
    }
}
