/* Control flow and synchronisation as C++ statements. */
#include "backend/cpp/writer.h"
#include "ir/tile/promise.h"
#include "ir/tile/spelling.h"

#include <inttypes.h>
#include <string.h>

enum { NAMED_EVENT_IDS = 8 };

static void write_body(ptoc_cpp_writer *w, const ptoc_steps *block)
{
    w->depth++;
    ptoc_cpp_steps(w, block);
    w->depth--;
}

static void note_assignments(ptoc_cpp_writer *w, const ptoc_steps *block)
{
    ptoc_walk_steps (step, block)
        if (step->kind == PTOC_STEP_ASSIGN)
            ptoc_cpp_note_assignment(w, step->symbol);
}

static void write_loop(ptoc_cpp_writer *w, const ptoc_step *loop)
{
    /* A later turn sees what any step of an earlier one has assigned. */
    note_assignments(w, &loop->body);
    int scope = w->scope.count;
    const char *name = ptoc_cpp_bind(w, loop->symbol, loop->symbol->name, "");
    const char *advance = ptoc_equals_int(loop->stride, 1)
                              ? ptoc_format(w->context, "++%s", name)
                              : ptoc_format(w->context, "%s += %s", name, ptoc_cpp_extent(w, loop->stride));
    ptoc_cpp_line(w, "for (int64_t %s = %s; %s < %s; %s) {", name, ptoc_cpp_extent(w, loop->value), name,
                  ptoc_cpp_extent(w, loop->limit), advance);
    write_body(w, &loop->body);
    ptoc_cpp_line(w, "}");
    ptoc_cpp_leave_scope(w, scope);
}

static bool is_lone_if(const ptoc_steps *block)
{
    return block->first && block->first == block->last && block->first->kind == PTOC_STEP_IF;
}

static void write_if(ptoc_cpp_writer *w, const ptoc_step *step)
{
    ptoc_cpp_declare_common_result(w, step);
    ptoc_cpp_line(w, "if (%s) {", ptoc_cpp_condition(w, step->condition));
    write_body(w, &step->body);
    while (is_lone_if(&step->otherwise)) {
        step = step->otherwise.first;
        ptoc_cpp_line(w, "} else if (%s) {", ptoc_cpp_condition(w, step->condition));
        write_body(w, &step->body);
    }
    if (step->otherwise.first) {
        ptoc_cpp_line(w, "} else {");
        write_body(w, &step->otherwise);
    }
    ptoc_cpp_line(w, "}");
}

static void write_definition(ptoc_cpp_writer *w, const ptoc_step *step)
{
    bool is_read = ptoc_is_used(w->uses, step);
    if (step->kind == PTOC_STEP_LET && !is_read)
        return;
    const char *value = ptoc_cpp_extent(w, step->value);
    ptoc_cpp_line(w, "%s%sint64_t %s = %s;", is_read ? "" : "[[maybe_unused]] ",
                  step->kind == PTOC_STEP_LET ? "const " : "", ptoc_cpp_bind(w, step->symbol, step->symbol->name, ""),
                  value);
}

static void write_assignment(ptoc_cpp_writer *w, const ptoc_step *step)
{
    /* Compilers warn of a variable that is assigned to itself. */
    const char *sign = ptoc_as_symbol(step->value) == step->symbol ? "+" : "";
    ptoc_cpp_line(w, "%s = %s%s;", ptoc_cpp_name(w, step->symbol), sign, ptoc_cpp_extent(w, step->value));
    ptoc_cpp_note_assignment(w, step->symbol);
}

static void write_check(ptoc_cpp_writer *w, const ptoc_step *step)
{
    w->needs.check = true;
    ptoc_words arguments = {0};
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_condition(w, step->condition));
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_string(w, step->text));
    ptoc_cpp_list(w, "PTOC_CHECK(", &arguments, ");");
}

/* It is known by its line of the source, which the cube's and the vector's code share. */
static void write_promise(ptoc_cpp_writer *w, const ptoc_step *step)
{
    w->needs.promise = true;
    if (!ptoc_promised_tensor(step)) {
        ptoc_cpp_line(w, "PTOC_END_PROMISES();");
        return;
    }
    const char *path = step->location.source ? step->location.source->path : w->module->name;
    const char *slash = strrchr(path, '/');
    ptoc_words arguments = {0};
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_name(w, ptoc_promised_tensor(step)));
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_extent(w, ptoc_promised_bytes(step)));
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_extent(w, step->limit));
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_extent(w, step->value));
    ptoc_cpp_add(w, &arguments, "%s, %d", ptoc_cpp_string(w, slash ? slash + 1 : path), step->location.line);
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_string(w, step->text));
    ptoc_cpp_list(w, "PTOC_PROMISE(", &arguments, ");");
}

static void write_flag(ptoc_cpp_writer *w, const ptoc_step *step)
{
    const ptoc_extent *id = step->value;
    const char *event = ptoc_is_constant(id) && id->min >= 0 && id->min < NAMED_EVENT_IDS
                            ? ptoc_format(w->context, "EVENT_ID%" PRId64, id->min)
                            : ptoc_format(w->context, "(event_t)(%s)", ptoc_cpp_extent(w, id));
    ptoc_cpp_line(w, "%s(PIPE_%s, PIPE_%s, %s);", ptoc_step_words[step->kind], ptoc_pipe_words[step->pipe],
                  ptoc_pipe_words[step->to_pipe], event);
}

static void write_cross_core(ptoc_cpp_writer *w, const ptoc_step *step)
{
    ptoc_signal_means means = ptoc_signal_means_of(w->arch, step);
    bool is_signal = step->kind == PTOC_STEP_SIGNAL;
    const char *pipe = ptoc_pipe_words[step->pipe], *id = ptoc_cpp_extent(w, step->value);
    if (means == PTOC_BY_SHARED_COUNTER && is_signal) {
        w->needs.signal = true;
        ptoc_cpp_line(w, "ffts_cross_core_sync(PIPE_%s, signal_message(%s, %s));", pipe,
                      step->route == PTOC_AMONG_ALL       ? "kAmongAll"
                      : step->route == PTOC_AMONG_VECTORS ? "kAmongVectors"
                                                          : "kCubeAndVectors",
                      id);
    } else if (means == PTOC_BY_SHARED_COUNTER && w->arch == PTOC_ARCH_A2A3) {
        ptoc_cpp_line(w, "wait_flag_dev(%s);", id);
    } else if (means == PTOC_BY_SHARED_COUNTER) {
        ptoc_cpp_line(w, "wait_flag_dev(PIPE_%s, %s);", pipe, id);
    } else {
        const char *function = is_signal ? "set_intra_block" : "wait_intra_block";
        ptoc_cpp_line(w, "%s(PIPE_%s, %s);", function, pipe, id);
        if (means == PTOC_BY_INTRA_BLOCK_PAIR)
            ptoc_cpp_line(w, "%s(PIPE_%s, %s + %d);", function, pipe, id, PTOC_SECOND_VECTOR_IDS);
    }
}

static void write_sync_all(ptoc_cpp_writer *w)
{
    const char *one_kind = w->kernel->cube.first ? "AICOnly" : "AIVOnly";
    ptoc_cpp_line(w, "SYNCALL<SyncCoreType::%s>();",
                  w->kernel->cube.first && w->kernel->vector.first ? "Mix" : one_kind);
}

static void write_step(ptoc_cpp_writer *w, const ptoc_step *step)
{
    switch (step->kind) {
    case PTOC_STEP_COMMENT:
        if (step->previous && step->previous->kind != PTOC_STEP_COMMENT)
            ptoc_cpp_verbatim(w, "\n");
        ptoc_cpp_comment(w, step->text);
        break;
    case PTOC_STEP_FOR:
        write_loop(w, step);
        break;
    case PTOC_STEP_IF:
        write_if(w, step);
        break;
    case PTOC_STEP_LET:
    case PTOC_STEP_VARIABLE:
        write_definition(w, step);
        break;
    case PTOC_STEP_ASSIGN:
        write_assignment(w, step);
        break;
    case PTOC_STEP_CLAIM:
        break;
    case PTOC_STEP_INSTRUCTION:
        ptoc_cpp_instruction(w, step);
        break;
    case PTOC_STEP_CHECK:
        write_check(w, step);
        break;
    case PTOC_STEP_PROMISE:
        write_promise(w, step);
        break;
    case PTOC_STEP_SET_FLAG:
    case PTOC_STEP_WAIT_FLAG:
        write_flag(w, step);
        break;
    case PTOC_STEP_BARRIER:
        /* An A5 keeps its vector instructions in order, and has no such barrier. */
        if (step->pipe != PTOC_PIPE_V || w->arch != PTOC_ARCH_A5)
            ptoc_cpp_line(w, "pipe_barrier(PIPE_%s);", ptoc_pipe_words[step->pipe]);
        break;
    case PTOC_STEP_SIGNAL:
    case PTOC_STEP_AWAIT:
        write_cross_core(w, step);
        break;
    case PTOC_STEP_SYNC_ALL:
        write_sync_all(w);
        break;
    case PTOC_STEP_LAUNCH:
        (w->kernel ? ptoc_cpp_launch_on_core : ptoc_cpp_launch)(w, step->kernel);
        break;
    case PTOC_STEP_CALL:
        ptoc_cpp_call(w, step);
        break;
    }
}

void ptoc_cpp_steps(ptoc_cpp_writer *w, const ptoc_steps *block)
{
    int scope = w->scope.count;
    for (const ptoc_step *step = block->first; step; step = step->next) {
        if (w->kernel && step->kind == PTOC_STEP_CALL)
            step = ptoc_cpp_calls_on_core(w, step);
        else
            write_step(w, step);
    }
    ptoc_cpp_leave_scope(w, scope);
}
