/* The graph's rules of structure: what is visible where, and how stages and loops are laid out. */
#include "ir/graph/rules.h"
#include "ir/text/text.h"

typedef struct {
    const ptoc_module *module;
    const ptoc_op *op; /* the one being checked */
    bool *is_visible;  /* by value id */
    ptoc_map visible_symbols, stores;
    bool is_sound;
} verifier;

static void require(verifier *v, bool holds, const char *rule)
{
    if (!holds)
        ptoc_error(v->module->context, v->op->location, "'%s' %s", ptoc_op_info_of(v->op->kind)->name, rule);
    v->is_sound &= holds;
}

static void show_symbol(verifier *v, const ptoc_symbol *symbol, bool is_visible)
{
    *ptoc_map_slot(v->module->context, &v->visible_symbols, &symbol->id, sizeof symbol->id) = is_visible ? v : NULL;
}

static void check_symbol(const ptoc_symbol *symbol, void *user)
{
    verifier *v = user;
    if (!ptoc_map_get(&v->visible_symbols, &symbol->id, sizeof symbol->id))
        require(v, false, ptoc_format(v->module->context, "mentions %s, which is not defined here", symbol->name));
}

static void check_extent(const ptoc_extent *extent, void *user)
{
    ptoc_visit_symbols(extent, check_symbol, user);
}

static void check_operand(verifier *v, const ptoc_value *value)
{
    ptoc_op_kind source = value->op->kind;
    require(v, v->is_visible[value->id], "uses a value that is not defined here");
    require(v,
            value->op->stage == v->op->stage || source == PTOC_OP_INPUT || source == PTOC_OP_SEAM ||
                source == PTOC_OP_OUTPUT,
            "uses a value of another stage that is not a seam or an output");
}

static void check_place(verifier *v, const ptoc_op *op)
{
    const ptoc_op *loop = op->block->owner;
    bool is_boundary = op->kind == PTOC_OP_INPUT || op->kind == PTOC_OP_OUTPUT ||
                       (op->kind == PTOC_OP_SEAM && !(loop && (loop->is_on_host || loop->is_shared)));
    require(v, !loop || !is_boundary, "cannot be in a loop");
    require(v,
            !op->is_on_host || (!op->is_independent && !op->is_parallel &&
                                (!loop || loop->is_on_host || (loop->is_shared && op->limit->max <= 1))),
            "can run on the host only if it is sequential, and in no loop that does not");
    require(
        v, !op->is_shared || (!op->is_independent && !op->is_on_host && (!loop || loop->is_on_host || loop->is_shared)),
        "can be shared only outside loops, or in those that are shared or on the host");
    require(v, !loop || op->stage == loop->stage, "must be in the stage of its loop");
    require(v, (op->kind == PTOC_OP_YIELD) == (loop && !op->next),
            op->kind == PTOC_OP_YIELD ? "must end a loop's body" : "ends a loop's body, where a 'yield' must be");
    if (op->kind != PTOC_OP_INPUT)
        require(v, op->stage || !v->module->graph->stages.count, "must be in a stage, as others are");
}

static void check_store(verifier *v, const ptoc_op *op)
{
    void **store = ptoc_map_slot(v->module->context, &v->stores, &op->tensor, sizeof(ptoc_tensor *));
    require(v, !*store, "assigns a tensor for the second time");
    *store = v;
}

static void show_values(verifier *v, const ptoc_value *values, int count, bool is_visible)
{
    for (int i = 0; i < count; i++)
        v->is_visible[values[i].id] = is_visible;
}

static void check_op(verifier *v, const ptoc_op *op);

static void check_body(verifier *v, const ptoc_op *loop)
{
    require(v, loop->body->last != NULL, "has an empty body");
    show_values(v, loop->carried, loop->operand_count, true);
    ptoc_foreach_op (op, loop->body)
        check_op(v, op);
    ptoc_foreach_op (op, loop->body) {
        show_values(v, op->results, op->result_count, false);
        if (op->symbol)
            show_symbol(v, op->symbol, false);
    }
    show_values(v, loop->carried, loop->operand_count, false);
    show_symbol(v, loop->symbol, false);
}

static void check_op(verifier *v, const ptoc_op *op)
{
    v->op = op;
    check_place(v, op);
    for (int i = 0; i < op->operand_count; i++)
        check_operand(v, ptoc_operand(op, i));
    const char *broken = ptoc_broken_type_rule(v->module->context, op);
    require(v, !broken, broken);
    if (!broken)
        ptoc_visit_extents(op, check_extent, v);
    if (op->kind == PTOC_OP_OUTPUT)
        check_store(v, op);
    if (op->symbol)
        show_symbol(v, op->symbol, true);
    if (op->body)
        check_body(v, op);
    show_values(v, op->results, op->result_count, true);
}

/* A stage is built alone, so the symbols that it defines end with it. */
static void leave_stage(verifier *v, const ptoc_op *last)
{
    for (const ptoc_op *op = last; op && op->stage == last->stage; op = op->previous)
        if (op->symbol)
            show_symbol(v, op->symbol, false);
}

static void check_top_level(verifier *v)
{
    const ptoc_graph *graph = v->module->graph;
    int next_stage = 0;
    ptoc_foreach_op (op, &graph->body) {
        check_op(v, op);
        if (!op->stage || (op->next && op->next->stage == op->stage))
            continue;
        leave_stage(v, op);
        while (next_stage < graph->stages.count && graph->stages.items[next_stage] != op->stage)
            next_stage++;
        v->op = op;
        require(v, next_stage++ < graph->stages.count, "is in a stage whose ops are not adjacent and in order");
    }
}

static void check_tensor(verifier *v, const ptoc_tensor *tensor)
{
    const char *broken = NULL;
    if (tensor->role == PTOC_WORKSPACE)
        broken = "is workspace, which a graph does not have";
    else if (!ptoc_is_language_type(tensor->type->dtype))
        broken = "has a type that the stage language lacks";
    else if (tensor->role == PTOC_OUTPUT && !ptoc_map_get(&v->stores, &tensor, sizeof(ptoc_tensor *)))
        broken = "is never assigned";
    if (broken) {
        ptoc_error(v->module->context, tensor->location, "'%s' %s", tensor->name, broken);
        v->is_sound = false;
    }
}

bool ptoc_verify_graph(const ptoc_module *module)
{
    verifier v = {.module = module,
                  .is_visible = ptoc_new_array(module->context, bool, module->graph->value_count),
                  .is_sound = true};
    ptoc_foreach (dim, &module->dims)
        if ((*dim)->symbol)
            show_symbol(&v, (*dim)->symbol, true);
    check_top_level(&v);
    ptoc_foreach (tensor, &module->tensors)
        check_tensor(&v, *tensor);
    return v.is_sound;
}
