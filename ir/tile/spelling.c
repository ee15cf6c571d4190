#include "ir/tile/spelling.h"

#include <string.h>

const char *const ptoc_step_words[] = {
    [PTOC_STEP_COMMENT] = "comment",
    [PTOC_STEP_FOR] = "for",
    [PTOC_STEP_IF] = "if",
    [PTOC_STEP_LET] = "let",
    [PTOC_STEP_VARIABLE] = "var",
    [PTOC_STEP_ASSIGN] = "assign",
    [PTOC_STEP_CLAIM] = "claim",
    [PTOC_STEP_INSTRUCTION] = "",
    [PTOC_STEP_CHECK] = "check",
    [PTOC_STEP_SET_FLAG] = "set_flag",
    [PTOC_STEP_WAIT_FLAG] = "wait_flag",
    [PTOC_STEP_BARRIER] = "barrier",
    [PTOC_STEP_SIGNAL] = "signal",
    [PTOC_STEP_AWAIT] = "await",
    [PTOC_STEP_SYNC_ALL] = "sync_all",
    [PTOC_STEP_LAUNCH] = "launch",
    [PTOC_STEP_CALL] = "call",
    [PTOC_STEP_PROMISE] = "promise",
    NULL,
};

const char *const ptoc_memory_words[] = {"ub", "l1", "l0a", "l0b", "l0c", "bias", "scaling", NULL};
const char *const ptoc_pipe_words[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL", NULL};
const char *const ptoc_layout_words[] = {"nd", "dn", "nz", "zn", "zz", "nn", NULL};
const char *const ptoc_pad_words[] = {"null", "zero", "max", "min", NULL};
const char *const ptoc_route_words[] = {"cube_to_vectors", "vectors_to_cube", "among_vectors", "among_all", NULL};

#define FIELD(name) offsetof(ptoc_modifiers, name), sizeof(((ptoc_modifiers *)NULL)->name)

const ptoc_modifier_word ptoc_modifier_words[] = {
    {"rint", FIELD(rounding), PTOC_CAST_RINT},
    {"round", FIELD(rounding), PTOC_CAST_ROUND},
    {"floor", FIELD(rounding), PTOC_CAST_FLOOR},
    {"ceil", FIELD(rounding), PTOC_CAST_CEIL},
    {"trunc", FIELD(rounding), PTOC_CAST_TRUNC},
    {"odd", FIELD(rounding), PTOC_CAST_ODD},
    {"saturate", FIELD(saturation), PTOC_SATURATE_ON},
    {"no_saturate", FIELD(saturation), PTOC_SATURATE_OFF},
    {"eq", FIELD(comparison), PTOC_CMP_EQ},
    {"ne", FIELD(comparison), PTOC_CMP_NE},
    {"lt", FIELD(comparison), PTOC_CMP_LT},
    {"le", FIELD(comparison), PTOC_CMP_LE},
    {"gt", FIELD(comparison), PTOC_CMP_GT},
    {"ge", FIELD(comparison), PTOC_CMP_GE},
    {"p0101", FIELD(pattern), PTOC_P0101},
    {"p1010", FIELD(pattern), PTOC_P1010},
    {"p0001", FIELD(pattern), PTOC_P0001},
    {"p0010", FIELD(pattern), PTOC_P0010},
    {"p0100", FIELD(pattern), PTOC_P0100},
    {"p1000", FIELD(pattern), PTOC_P1000},
    {"atomic_add", FIELD(atomic_add), true},
    {"relu", FIELD(relu), true},
    {"upper", FIELD(upper), true},
    {"descending", FIELD(descending), true},
    {"binary", FIELD(binary), true},
    {"by_element", FIELD(by_element), true},
    {"until_exhausted", FIELD(until_exhausted), true},
    {"unit_flag", FIELD(unit_flag), true},
    {"clamp", FIELD(bounds), PTOC_BOUNDS_CLAMP},
    {"wrap", FIELD(bounds), PTOC_BOUNDS_WRAP},
    {"skip", FIELD(bounds), PTOC_BOUNDS_SKIP},
    {"to_vector1", FIELD(delivery), PTOC_TO_VECTOR1},
    {"split_rows", FIELD(delivery), PTOC_SPLIT_ROWS},
    {"split_columns", FIELD(delivery), PTOC_SPLIT_COLUMNS},
    {NULL, 0, 0, 0},
};

bool ptoc_has_modifier(const ptoc_modifiers *modifiers, const ptoc_modifier_word *word)
{
    const char *field = (const char *)modifiers + word->offset;
    return word->size == sizeof(bool) ? *(const bool *)field : memcmp(field, &word->value, word->size) == 0;
}

void ptoc_set_modifier(ptoc_modifiers *modifiers, const ptoc_modifier_word *word)
{
    char *field = (char *)modifiers + word->offset;
    if (word->size == sizeof(bool))
        *(bool *)field = true;
    else
        memcpy(field, &word->value, word->size);
}

ptoc_layout ptoc_usual_layout(ptoc_arch arch, ptoc_memory memory)
{
    static const ptoc_layout layouts[PTOC_ALL_MEMORY_COUNT] = {
        [PTOC_L1] = PTOC_NZ,  [PTOC_L0A] = PTOC_ZZ,        [PTOC_L0B] = PTOC_ZN,
        [PTOC_L0C] = PTOC_NZ, [PTOC_L0A_SCALES] = PTOC_ZZ, [PTOC_L0B_SCALES] = PTOC_NN};
    return memory == PTOC_L0A && arch == PTOC_ARCH_A5 ? PTOC_NZ : layouts[memory];
}
