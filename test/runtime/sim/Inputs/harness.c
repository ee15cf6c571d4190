#include "test/runtime/sim/Inputs/harness.h"

#include <stdio.h>
#include <stdlib.h>

const ptoc_chip a2 = {
    .arch = PTOC_ARCH_A2A3,
    .groups = 24,
    .vectors_per_group = 2,
    .memory_bytes = {192 << 10, 512 << 10, 64 << 10, 64 << 10, 128 << 10, 1 << 10, 2 << 10},
    .ub_reserved_bytes = 8 << 10,
};

const ptoc_chip a5 = {
    .arch = PTOC_ARCH_A5,
    .groups = 32,
    .vectors_per_group = 2,
    .memory_bytes = {256 << 10, 512 << 10, 64 << 10, 64 << 10, 256 << 10, 4 << 10, 4 << 10},
    .ub_reserved_bytes = 8 << 10,
};

ptoc_isa_operand tile(ptoc_memory memory, ptoc_layout layout, ptoc_dtype dtype, int64_t rows, int64_t columns,
                      int64_t address)
{
    return (ptoc_isa_operand){PTOC_ISA_TILE,
                              dtype,
                              layout,
                              memory,
                              .rows = rows,
                              .columns = columns,
                              .valid_rows = rows,
                              .valid_columns = columns,
                              .address = (uint64_t)address};
}

ptoc_isa_operand ub(ptoc_dtype dtype, int64_t rows, int64_t columns, int64_t address)
{
    return tile(PTOC_UB, PTOC_ND, dtype, rows, columns, address);
}

ptoc_isa_operand valid(ptoc_isa_operand operand, int64_t rows, int64_t columns)
{
    operand.valid_rows = rows;
    operand.valid_columns = columns;
    operand.dynamic = true;
    return operand;
}

ptoc_isa_operand compact(ptoc_isa_operand operand, int64_t rows, int64_t columns)
{
    operand.compact = true;
    return valid(operand, rows, columns);
}

ptoc_isa_operand window(const void *pointer, ptoc_dtype dtype, int64_t rows, int64_t columns, int64_t stride)
{
    return (ptoc_isa_operand){PTOC_ISA_GLOBAL,
                              dtype,
                              PTOC_ND,
                              .address = (uintptr_t)pointer,
                              .shape = {1, 1, 1, rows, columns},
                              .stride = {0, 0, 0, stride, 1}};
}

ptoc_isa_operand transposed_window(const void *pointer, ptoc_dtype dtype, int64_t rows, int64_t columns, int64_t stride)
{
    ptoc_isa_operand operand = window(pointer, dtype, rows, columns, 1);
    operand.layout = PTOC_DN;
    operand.stride[4] = stride;
    return operand;
}

ptoc_isa_operand real(double value)
{
    return (ptoc_isa_operand){PTOC_ISA_REAL, .real = value};
}

ptoc_isa_operand integer(int64_t value)
{
    return (ptoc_isa_operand){PTOC_ISA_INTEGER, .integer = value};
}

static ptoc_isa_operand packed(const void *values, ptoc_isa_operand operand)
{
    if (operand.layout == PTOC_DN)
        return transposed_window(values, operand.dtype, operand.valid_rows, operand.valid_columns, operand.valid_rows);
    return window(values, operand.dtype, operand.valid_rows, operand.valid_columns, operand.valid_columns);
}

void put(ptoc_isa_operand operand, const void *values)
{
    BARRIER(ALL);
    DO(TLOAD, operand, packed(values, operand));
    BARRIER(ALL);
}

void get(void *values, ptoc_isa_operand operand)
{
    BARRIER(ALL);
    DO(TSTORE, packed(values, operand), operand);
    BARRIER(ALL);
}

void expect(bool condition, const char *text, const char *file, int line)
{
    if (condition)
        return;
    fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
    exit(1);
}
