/* A call's time by layer and by source line, for people and as JSON. */
#include "tools/lib/bench/bench.h"
#include "tools/lib/support/console.h"

#include <stdlib.h>
#include <string.h>

enum { LINES_PRINTED = 10, CODE_PRINTED = 72 };
static const double least_share_printed = 0.01;

typedef struct {
    const char *path;
    int count;              /* of the equal layers that it stands for */
    double time_us, own_us; /* of them all, with and without their sublayers */
} layer_row;

typedef struct {
    line_origin origin;
    double time_us;
} line_row;

typedef struct {
    ptoc_context *context;
    ptoc_map own_us;    /* by layer */
    ptoc_map by_origin; /* the rows in `lines` */
    PTOC_ARRAY(layer_row) layers;
    PTOC_ARRAY(line_row *) lines;
    double outside_us; /* of any layer */
} breakdown;

static double *own_time(breakdown *b, const model_layer *layer)
{
    void **slot = ptoc_map_slot(b->context, &b->own_us, (const void *)&layer, sizeof(void *));
    return *slot = *slot ? *slot : ptoc_new(b->context, double);
}

/* Gives their time. A layer that only holds one other, as a list of equal layers does, gets no row. */
static double add_sublayers(breakdown *b, const model_layer *layer, const char *prefix, int count)
{
    double total = 0;
    ptoc_foreach (each, &layer->sublayers) {
        const model_layer *inner = *each;
        const layer_row row = {ptoc_format(b->context, "%s%s", prefix, layer_label(b->context, inner)),
                               count * (1 + inner->twins.count), .own_us = *own_time(b, inner)};
        const int at = b->layers.count;
        const bool has_row = inner->sublayers.count != 1 || row.own_us > 0;
        if (has_row)
            ptoc_push(b->context, &b->layers, row);
        const double time_us =
            row.own_us + add_sublayers(b, inner, ptoc_format(b->context, "%s.", row.path), row.count);
        if (has_row)
            b->layers.items[at].time_us = time_us;
        total += time_us;
    }
    return total;
}

static int compare_lines(const void *left, const void *right)
{
    const line_row *a = *(const line_row *const *)left, *b = *(const line_row *const *)right;
    return a->time_us != b->time_us ? (a->time_us < b->time_us ? 1 : -1) : a->origin.line - b->origin.line;
}

static void add_time(breakdown *b, line_origin origin, double time_us)
{
    const intptr_t key[] = {(intptr_t)origin.file, origin.line, (intptr_t)origin.code};
    void **slot = ptoc_map_slot(b->context, &b->by_origin, key, sizeof key);
    if (!*slot) {
        line_row *row = *slot = ptoc_new(b->context, line_row);
        row->origin = origin;
        ptoc_push(b->context, &b->lines, row);
    }
    ((line_row *)*slot)->time_us += time_us;
    *(origin.layer && origin.layer->parent ? own_time(b, origin.layer) : &b->outside_us) += time_us;
}

static breakdown break_down(const bench_report *report, const point_time *time)
{
    breakdown b = {report->contract->context};
    ptoc_foreach (each, &time->lines) {
        const timed_line *timed = *each;
        const line_numbers served = lines_served_by(report->shared, timed->line, timed->core_kind == PTOC_CUBE_CORE);
        ptoc_foreach (line, &served)
            add_time(&b, origin_of(report->origins, timed->file, *line), timed->time_us / served.count);
        if (!served.count)
            add_time(&b, origin_of(report->origins, timed->file, timed->line), timed->time_us);
    }
    if (b.lines.count > 0)
        qsort((void *)b.lines.items, (size_t)b.lines.count, sizeof *b.lines.items, compare_lines);
    if (report->origins)
        add_sublayers(&b, report->origins->model, "", 1);
    return b;
}

static void print_time(const point_time *time, double time_us)
{
    printf("    %10.2f us %3.0f%%  ", time_us, 100 * time_us / time->time_us);
}

static void print_layers(const breakdown *b, const point_time *time)
{
    printf("  by layer, each with its sublayers (model)\n");
    ptoc_foreach (row, &b->layers) {
        if (row->time_us < least_share_printed * time->time_us)
            continue;
        print_time(time, row->time_us);
        printf("%s", row->path);
        if (row->count > 1)
            printf("  (%d x %.2f us)", row->count, row->time_us / row->count);
        printf("\n");
    }
    if (b->outside_us >= least_share_printed * time->time_us) {
        print_time(time, b->outside_us);
        printf("outside the layers\n");
    }
}

static void print_line(const line_origin *origin)
{
    printf("%s", origin->file ? origin->file : "no line");
    if (origin->line > 0)
        printf(":%d", origin->line);
    if (origin->code) {
        int length = (int)strnlen(origin->code, CODE_PRINTED);
        while (length > 0 && (origin->code[length] & 0xC0) == 0x80) /* inside a character */
            length--;
        printf("  %.*s%s", length, origin->code, origin->code[length] ? "..." : "");
    }
    printf("\n");
}

void print_breakdown(const bench_report *report, const point_time *time)
{
    const breakdown b = break_down(report, time);
    if (b.layers.count > 0)
        print_layers(&b, time);
    if (b.lines.count < 2)
        return;
    printf("  by line, after %.2f us to start (model)\n", time->start_us);
    double rest_us = 0;
    for (int i = 0; i < b.lines.count; i++) {
        if (i >= LINES_PRINTED) {
            rest_us += b.lines.items[i]->time_us;
            continue;
        }
        print_time(time, b.lines.items[i]->time_us);
        print_line(&b.lines.items[i]->origin);
    }
    if (b.lines.count > LINES_PRINTED) {
        print_time(time, rest_us);
        printf("the other %d\n", b.lines.count - LINES_PRINTED);
    }
}

json_t *breakdown_json(const bench_report *report, const point_time *time)
{
    const breakdown b = break_down(report, time);
    json_t *layers = json_array(), *lines = json_array();
    ptoc_foreach (row, &b.layers)
        json_array_append_new(layers,
                              json_pack("{so si so so}", "name", json_text(row->path), "count", row->count, "time_us",
                                        rounded_json(row->time_us), "own_us", rounded_json(row->own_us)));
    ptoc_foreach (each, &b.lines) {
        const line_origin *origin = &(*each)->origin;
        json_array_append_new(lines, json_pack("{so si so so}", "file", json_text_or_null(origin->file), "line",
                                               origin->line, "code", json_text_or_null(origin->code), "time_us",
                                               rounded_json((*each)->time_us)));
    }
    return json_pack("{so so so}", "start_us", rounded_json(time->start_us), "layers", layers, "lines", lines);
}
