/* A kernel's times, for people and as JSON. */
#include "tools/lib/bench/bench.h"

#include "ir/tile/spelling.h"
#include "tools/lib/support/console.h"

#include <math.h>

enum { LINES_PRINTED = 4, LINES_IN_JSON = 20, MOST_STAGES_OF_MODEL = 3 };

static const char *size_string(ptoc_context *context, int64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 999.5 && unit + 1 < PTOC_COUNT(units); unit++)
        size /= 1000;
    return ptoc_format(context, "%.3g %s", size, units[unit]);
}

static double stage_roofline_us(const point_time *time, const ptoc_stage_time *stage)
{
    if (time->stages.count == 1)
        return time->roofline_us;
    /* Only the first launch of a call pays the whole cost of one. */
    return stage->launch_us / stage->launches + roofline_us(time->chip, stage->boundary_bytes, stage->cube_peak_us) -
           roofline_us(time->chip, 0, 0);
}

static double line_share(const point_time *time, const ptoc_stage_time *stage, const ptoc_line_time *line)
{
    const int cores = time->chip->groups * (line->core_kind == PTOC_CUBE_CORE ? 1 : time->chip->vectors_per_group);
    return line->busy_us / cores / stage->time_us;
}

static void print_pipes(const ptoc_stage_time *stage, ptoc_core_kind kind)
{
    if (stage->busy_us[kind][PTOC_PIPE_S] == 0)
        return;
    printf("    %-7s", core_kind_name(kind));
    for (ptoc_pipe pipe = 0; pipe < PTOC_PIPE_ALL; pipe++)
        if (stage->busy_us[kind][pipe] > 0)
            printf("  %s %.0f%%", ptoc_pipe_words[pipe], 100 * stage->busy_us[kind][pipe] / stage->time_us);
    printf("\n");
}

/* For a model, the place in its own source rather than in the imported program. */
static line_origin place_of(const bench_report *report, const ptoc_line_time *line)
{
    const line_origin origin = origin_of(report->origins, line->file, line->line);
    return origin.layer && origin.line > 0 ? origin : (line_origin){line->file, line->line};
}

static void print_stage(const bench_report *report, const point_time *time, const ptoc_stage_time *stage)
{
    ptoc_context *context = report->contract->context;
    printf("  %s: %.2f us (model), roofline %.2f us, bound: %s\n", stage->name, stage->time_us,
           stage_roofline_us(time, stage), bound_name(bound_of_stage(stage)));
    print_pipes(stage, PTOC_CUBE_CORE);
    print_pipes(stage, PTOC_VECTOR_CORE);
    printf("    shared   HBM %.0f%%  L2 reads %.0f%%  L2 writes %.0f%%\n", 100 * stage->hbm_us / stage->time_us,
           100 * stage->l2_read_us / stage->time_us, 100 * stage->l2_write_us / stage->time_us);
    printf("    bytes    read %s (%s missed L2, %s went past it), wrote %s\n", size_string(context, stage->read_bytes),
           size_string(context, stage->missed_bytes), size_string(context, stage->uncached_bytes),
           size_string(context, stage->written_bytes));
    for (int i = 0, printed = 0; i < stage->line_count && printed < LINES_PRINTED; i++) {
        const ptoc_line_time *line = &stage->lines[i];
        if (bound_of_stage(stage) == BOUND_VECTOR && line->pipe != PTOC_PIPE_V)
            continue;
        const line_origin place = place_of(report, line);
        printf("    %-7s  %3.0f%% %-4s %-14s %s\n", printed++ == 0 ? "dearest" : "",
               100 * line_share(time, stage, line), ptoc_pipe_words[line->pipe], ptoc_operation_name(line->opcode),
               place.file ? ptoc_format(context, "%s:%d", place.file, place.line) : "");
    }
    const advice_list advice = advise(context, stage);
    ptoc_foreach (sentence, &advice)
        printf("    try      %s\n", *sentence);
}

static void print_device_details(const point_time *time)
{
    const time_spread *spread = &time->spread;
    printf("  the median; least %.2f, mean %.2f, p95 %.2f, most %.2f, standard deviation %.2f us (device)\n",
           spread->least, spread->mean, spread->p95, spread->most, spread->deviation);
    ptoc_foreach (stage, &time->stages)
        printf("  %s: %.2f us alone (device)\n", stage->name, stage->time_us);
}

const char *source_of_time(const point_time *time)
{
    if (time->is_measured)
        return "device";
    return time->chip->is_calibrated ? "model" : "uncalibrated model";
}

static bool is_among_slowest(const point_time *time, const ptoc_stage_time *stage)
{
    int slower = 0;
    ptoc_foreach (other, &time->stages)
        slower += other->time_us > stage->time_us || (other->time_us == stage->time_us && other < stage);
    return slower < MOST_STAGES_OF_MODEL;
}

static void print_point_time(const bench_report *report, const point_time *time)
{
    const ptoc_module *contract = report->contract;
    ptoc_context *context = contract->context;
    const char *at = point_string(contract, time->dims);
    printf("%s%s%s on %s: %.2f us (%s), %.0f%% of the roofline of %.2f us, bound: %s\n", contract->name,
           *at ? " at " : "", at, time->chip->name, time->time_us, source_of_time(time),
           100 * time->roofline_us / time->time_us, time->roofline_us, bound_name(time->bound));
    printf("  needs %s (%.0f GB/s) and %.2f us of the cube's peak; workspace %s",
           size_string(context, time->needed_bytes), (double)time->needed_bytes / time->time_us / 1000,
           time->cube_peak_us, size_string(context, time->workspace_bytes));
    if (time->launches > 0)
        printf("; %d launch%s", time->launches, time->launches == 1 ? "" : "es");
    printf("%s\n", time->used_values ? "; depends on its inputs' values" : "");
    if (time->is_measured) {
        print_device_details(time);
        return;
    }
    /* A model has hundreds of stages, which its author did not write. */
    const bool is_model = report->origins && report->origins->model->sublayers.count > 0;
    ptoc_foreach (stage, &time->stages)
        if (!is_model || is_among_slowest(time, stage))
            print_stage(report, time, stage);
    if (is_model && time->stages.count > MOST_STAGES_OF_MODEL)
        printf("  these are the slowest of %d stages; --json has all\n", time->stages.count);
    print_breakdown(report, time);
}

void print_bench_report(const bench_report *report)
{
    ptoc_foreach (time, &report->points)
        print_point_time(report, time);
}

json_t *rounded_json(double value)
{
    return json_real(round(value * 1e4) / 1e4);
}

static json_t *busy_json(const ptoc_stage_time *stage)
{
    json_t *busy = json_pack("{so so so}", "hbm", rounded_json(stage->hbm_us / stage->time_us), "l2_read",
                             rounded_json(stage->l2_read_us / stage->time_us), "l2_write",
                             rounded_json(stage->l2_write_us / stage->time_us));
    for (ptoc_core_kind kind = 0; kind < PTOC_CORE_KIND_COUNT; kind++) {
        json_t *pipes = json_object();
        for (ptoc_pipe pipe = 0; pipe < PTOC_PIPE_ALL; pipe++)
            if (stage->busy_us[kind][pipe] > 0)
                json_object_set_new(pipes, ptoc_pipe_words[pipe],
                                    rounded_json(stage->busy_us[kind][pipe] / stage->time_us));
        json_object_set_new(busy, core_kind_name(kind), pipes);
    }
    return busy;
}

static json_t *lines_json(const bench_report *report, const point_time *time, const ptoc_stage_time *stage)
{
    json_t *lines = json_array();
    for (int i = 0; i < stage->line_count && i < LINES_IN_JSON; i++) {
        const ptoc_line_time *line = &stage->lines[i];
        const line_origin place = place_of(report, line);
        json_array_append_new(lines,
                              json_pack("{so si ss ss ss sI so}", "file", json_text_or_null(place.file), "line",
                                        place.line, "instruction", ptoc_operation_name(line->opcode), "core",
                                        core_kind_name(line->core_kind), "pipe", ptoc_pipe_words[line->pipe], "count",
                                        (json_int_t)line->count, "busy", rounded_json(line_share(time, stage, line))));
    }
    return lines;
}

static json_t *stage_json(const bench_report *report, const point_time *time, const ptoc_stage_time *stage)
{
    json_t *object = json_pack("{so so}", "name", json_text(stage->name), "time_us", rounded_json(stage->time_us));
    if (time->is_measured)
        return object;
    const advice_list advice = advise(report->contract->context, stage);
    json_t *sentences = json_array();
    ptoc_foreach (sentence, &advice)
        json_array_append_new(sentences, json_string(*sentence));
    json_object_update_new(
        object,
        json_pack("{so ss si sI sI sI sI so so so}", "roofline_us", rounded_json(stage_roofline_us(time, stage)),
                  "bound", bound_name(bound_of_stage(stage)), "launches", stage->launches, "gm_read_bytes",
                  (json_int_t)stage->read_bytes, "gm_write_bytes", (json_int_t)stage->written_bytes, "l2_miss_bytes",
                  (json_int_t)stage->missed_bytes, "uncached_bytes", (json_int_t)stage->uncached_bytes, "busy",
                  busy_json(stage), "lines", lines_json(report, time, stage), "advice", sentences));
    return object;
}

static json_t *point_time_json(const bench_report *report, const point_time *time)
{
    const ptoc_module *contract = report->contract;
    json_t *stages = json_array();
    ptoc_foreach (stage, &time->stages)
        json_array_append_new(stages, stage_json(report, time, stage));
    json_t *object =
        json_pack("{so so so ss so sI sI sI sI so so}", "dims", point_json(contract, time->dims), "time_us",
                  rounded_json(time->time_us), "roofline_us", rounded_json(time->roofline_us), "bound",
                  bound_name(time->bound), "launches", time->launches > 0 ? json_integer(time->launches) : json_null(),
                  "workspace_bytes", (json_int_t)time->workspace_bytes, "gm_read_bytes", (json_int_t)time->read_bytes,
                  "gm_write_bytes", (json_int_t)time->written_bytes, "needed_bytes", (json_int_t)time->needed_bytes,
                  "cube_peak_us", rounded_json(time->cube_peak_us), "stages", stages);
    /* On a device only a profiler could tell the host's share. */
    const double host_us = time->chip->sync.launch_ns / 1000;
    json_object_set_new(object, "device_us", time->is_measured ? json_null() : rounded_json(time->time_us - host_us));
    if (time->lines.count > 0)
        json_object_update_new(object, breakdown_json(report, time));
    const time_spread *spread = &time->spread;
    if (time->is_measured)
        json_object_set_new(object, "spread_us",
                            json_pack("{so so so so so}", "min", rounded_json(spread->least), "mean",
                                      rounded_json(spread->mean), "p95", rounded_json(spread->p95), "max",
                                      rounded_json(spread->most), "deviation", rounded_json(spread->deviation)));
    return object;
}

json_t *bench_json(const bench_report *report)
{
    json_t *points = json_array();
    ptoc_foreach (time, &report->points)
        json_array_append_new(points, point_time_json(report, time));
    const point_time *first = report->points.items;
    json_t *object = json_pack("{si so so ss}", "version", 1, "kernel", json_text(report->contract->name), "chip",
                               json_text(first->chip->name), "source", first->is_measured ? "device" : "model");
    if (!first->is_measured)
        json_object_set_new(object, "calibrated", json_boolean(first->chip->is_calibrated));
    json_object_set_new(object, "points", points);
    return object;
}
