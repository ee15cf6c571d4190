/* Each core is a process of the trace and each pipe a thread. Process 0 shows the stages. */
#include "tools/lib/bench/bench.h"

#include "ir/tile/spelling.h"
#include "tools/lib/support/console.h"

#include <stdlib.h>

/* Of one launch. Perfetto stays quick with a few times this. */
enum { SPAN_LIMIT = 100000, MOST_CORES_PER_BLOCK = 3 };

struct trace_writer {
    ptoc_text *text;
    ptoc_map named_tracks;
};

static void add_event(ptoc_text *text, json_t *event)
{
    char *line = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(event);
    if (!line)
        ptoc_abandon(text->context, (ptoc_location){0}, "out of memory");
    ptoc_print(text, ",\n%s", line);
    free(line);
}

static void add_name(ptoc_text *text, const char *kind, int process, int thread, const char *name)
{
    add_event(text, json_pack("{ss ss si si s{ss}}", "ph", "M", "name", kind, "pid", process, "tid", thread, "args",
                              "name", name));
}

static json_t *slice(json_t *name, int process, int thread, double start_us, double end_us)
{
    return json_pack("{ss so si si sf sf}", "ph", "X", "name", name, "pid", process, "tid", thread, "ts", start_us,
                     "dur", end_us - start_us);
}

static void add_span(void *user, const ptoc_span *span)
{
    struct trace_writer *writer = user;
    ptoc_context *context = writer->text->context;
    const int process =
        1 + (span->block * MOST_CORES_PER_BLOCK + span->core) * PTOC_CORE_KIND_COUNT + (int)span->core_kind;
    const int thread = process * PTOC_PIPE_COUNT + (int)span->pipe;
    void **is_named = ptoc_map_slot(context, &writer->named_tracks, &thread, sizeof thread);
    if (!*is_named) {
        *is_named = writer;
        add_name(
            writer->text, "process_name", process, thread,
            ptoc_format(context, "block %d, core %d (%s)", span->block, span->core, core_kind_name(span->core_kind)));
        add_name(writer->text, "thread_name", process, thread, ptoc_pipe_words[span->pipe]);
    }
    json_t *event =
        slice(json_string(ptoc_operation_name(span->opcode)), process, thread, span->start_us, span->end_us);
    if (span->file)
        json_object_set_new(
            event, "args",
            json_pack("{so}", "source", json_text(ptoc_format(context, "%s:%d", span->file, span->line))));
    add_event(writer->text, event);
}

ptoc_tracer start_trace(ptoc_text *trace)
{
    *trace = (ptoc_text){.context = trace->context};
    ptoc_print(trace,
               "{\"otherData\":{\"version\":1,\"source\":\"model\"},\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
               "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":0,\"args\":{\"name\":\"stages (cycle model)\"}}");
    struct trace_writer *writer = ptoc_new(trace->context, struct trace_writer);
    writer->text = trace;
    return (ptoc_tracer){add_span, writer, SPAN_LIMIT};
}

void finish_trace(ptoc_text *trace, const ptoc_call_time *call)
{
    double start_us = 0;
    for (const ptoc_stage_time *stage = call->stages; stage < call->stages + call->stage_count; stage++) {
        add_event(trace, slice(json_text(stage->name), 0, 0, start_us, start_us + stage->time_us));
        start_us += stage->time_us;
    }
    ptoc_print(trace, "\n]}\n");
}
