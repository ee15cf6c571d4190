#include "ir/loop/spelling.h"

const char *const ptoc_task_words[] = {"vector", "cube",     "sort", "scatter", "let",    "read", "loop",
                                       "if",     "function", "call", "repeat",  "shared", NULL};
const char *const ptoc_placement_words[] = {"global", "ub", "ub_from_cube", "l1", NULL};
const char *const ptoc_section_words[] = {"body", "prologue", "epilogue", NULL};
const char *const ptoc_rounding_words[] = {"none", "rint", "round", "floor", "ceil", "trunc", "odd", NULL};
const char *const ptoc_comparison_words[] = {"eq", "ne", "lt", "le", "gt", "ge", NULL};

const ptoc_node_word ptoc_node_words[] = {
    {"constant", PTOC_NODE_CONSTANT, 0},
    {"index", PTOC_NODE_INDEX, 0},
    {"load", PTOC_NODE_LOAD, 0},
    {"lookup", PTOC_NODE_LOAD, 1},
    {"abs", PTOC_NODE_UNARY, 1, true, PTOC_TABS},
    {"exp", PTOC_NODE_UNARY, 1, true, PTOC_TEXP},
    {"log", PTOC_NODE_UNARY, 1, true, PTOC_TLOG},
    {"sqrt", PTOC_NODE_UNARY, 1, true, PTOC_TSQRT},
    {"add", PTOC_NODE_BINARY, 2, true, PTOC_TADD},
    {"sub", PTOC_NODE_BINARY, 2, true, PTOC_TSUB},
    {"mul", PTOC_NODE_BINARY, 2, true, PTOC_TMUL},
    {"div", PTOC_NODE_BINARY, 2, true, PTOC_TDIV},
    {"max", PTOC_NODE_BINARY, 2, true, PTOC_TMAX},
    {"min", PTOC_NODE_BINARY, 2, true, PTOC_TMIN},
    {"and", PTOC_NODE_BINARY, 2, true, PTOC_TAND},
    {"add_multiple", PTOC_NODE_ADD_MULTIPLE, 2},
    {"add_product", PTOC_NODE_ADD_MULTIPLE, 3},
    {"convert", PTOC_NODE_CONVERT, 1},
    {"narrow", PTOC_NODE_NARROW, 1},
    {"shift_right", PTOC_NODE_SHIFT, 1},
    {"bitcast", PTOC_NODE_BITCAST, 1},
    {"select", PTOC_NODE_SELECT, 4},
    {"sum", PTOC_NODE_REDUCE, 1, true, PTOC_TADD},
    {"amax", PTOC_NODE_REDUCE, 1, true, PTOC_TMAX},
    {"amin", PTOC_NODE_REDUCE, 1, true, PTOC_TMIN},
    {"sum_across", PTOC_NODE_FOLD, 1, true, PTOC_TADD},
    {"amax_across", PTOC_NODE_FOLD, 1, true, PTOC_TMAX},
    {"amin_across", PTOC_NODE_FOLD, 1, true, PTOC_TMIN},
    {"cumsum", PTOC_NODE_SCAN, 1},
    {NULL},
};

const ptoc_node_word *ptoc_word_of_node(const ptoc_scalar_op *is)
{
    int operands = 0;
    while (operands < PTOC_NODE_OPERANDS && is->operands[operands])
        operands++;
    for (const ptoc_node_word *each = ptoc_node_words; each->word; each++)
        if (each->kind == is->kind && each->operands == operands && (!each->has_opcode || each->opcode == is->opcode))
            return each;
    return NULL;
}

enum {
    OF_VECTOR = 1 << PTOC_TASK_VECTOR,
    OF_CUBE = 1 << PTOC_TASK_CUBE,
    OF_LOOP = 1 << PTOC_TASK_LOOP,
    OF_WORK = OF_VECTOR | OF_CUBE | 1 << PTOC_TASK_SORT | 1 << PTOC_TASK_SCATTER,
    LONGEST_SIDE = 1 << 16,
    MAX_SLOTS = 8,
    LONGEST_LAG = 12,
};

const ptoc_task_attribute ptoc_task_attributes[] = {
    {"overwrites", offsetof(ptoc_task, overwrites), 0, OF_VECTOR},
    {"ub_percent", offsetof(ptoc_task, ub_percent), 100, OF_VECTOR},
    {"buffers", offsetof(ptoc_task, buffers), MAX_SLOTS, OF_VECTOR},
    {"rows", offsetof(ptoc_task, blocking.rows), LONGEST_SIDE, OF_CUBE},
    {"columns", offsetof(ptoc_task, blocking.columns), LONGEST_SIDE, OF_CUBE},
    {"depth", offsetof(ptoc_task, blocking.depth), LONGEST_SIDE, OF_CUBE},
    {"slice", offsetof(ptoc_task, blocking.slice), LONGEST_SIDE, OF_CUBE},
    {"accumulators", offsetof(ptoc_task, blocking.accumulators), MAX_SLOTS, OF_CUBE},
    {"left_slots", offsetof(ptoc_task, blocking.left_slots), MAX_SLOTS, OF_CUBE},
    {"right_slots", offsetof(ptoc_task, blocking.right_slots), MAX_SLOTS, OF_CUBE},
    {"band", offsetof(ptoc_task, blocking.band), LONGEST_SIDE, OF_CUBE},
    {"shares_right", offsetof(ptoc_task, blocking.shares_right), 1, OF_CUBE},
    {"keeps_left", offsetof(ptoc_task, blocking.keeps_left), 1, OF_CUBE},
    {"joins", offsetof(ptoc_task, blocking.joins), 1, OF_CUBE},
    {"lag", offsetof(ptoc_task, lag), LONGEST_LAG, OF_WORK},
    {"distributed", offsetof(ptoc_task, is_distributed), 0, OF_LOOP},
    {"parallel", offsetof(ptoc_task, is_parallel), 0, OF_LOOP | 1 << PTOC_TASK_SHARED},
    {"joined", offsetof(ptoc_task, is_joined), 0, OF_LOOP},
    {"pipelined", offsetof(ptoc_task, is_pipelined), 0, OF_LOOP},
    {"lockstep", offsetof(ptoc_task, is_lockstep), 0, OF_LOOP},
    {"meets", offsetof(ptoc_task, meets_each_step), 0, OF_LOOP},
    {"turns", offsetof(ptoc_task, takes_turns), 0, OF_LOOP},
    {"placed", offsetof(ptoc_task, is_placed), 0, OF_LOOP},
    {NULL},
};

int ptoc_attribute_of(const ptoc_task *task, const ptoc_task_attribute *attribute)
{
    const void *field = (const char *)task + attribute->offset;
    return attribute->max ? *(const int *)field : *(const bool *)field;
}

void ptoc_set_attribute(ptoc_task *task, const ptoc_task_attribute *attribute, int value)
{
    void *field = (char *)task + attribute->offset;
    if (attribute->max)
        *(int *)field = value;
    else
        *(bool *)field = value;
}
