/* A terse way to write instructions for the simulator by hand. */
#ifndef TEST_SIM_HARNESS_H
#define TEST_SIM_HARNESS_H

#include "runtime/sim/control.h"

#include <stddef.h>

extern const ptoc_chip a2, a5;

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define HERE                                                                                                           \
    __extension__({                                                                                                    \
        static const ptoc_sim_site site = {__FILE__, __LINE__};                                                        \
        &site;                                                                                                         \
    })

#define OPERANDS(...) (int)COUNT(((ptoc_isa_operand[]){__VA_ARGS__})), ((ptoc_isa_operand[]){__VA_ARGS__})
#define DO(opcode, ...) ptoc_sim_execute(HERE, PTOC_##opcode, NULL, OPERANDS(__VA_ARGS__))
#define DO_WITH(modifiers, opcode, ...) ptoc_sim_execute(HERE, PTOC_##opcode, modifiers, OPERANDS(__VA_ARGS__))
#define MODE(...) (&(ptoc_modifiers){__VA_ARGS__})
#define SET(from, to, id) ptoc_sim_set_flag(HERE, PTOC_PIPE_##from, PTOC_PIPE_##to, id)
#define WAIT(from, to, id) ptoc_sim_wait_flag(HERE, PTOC_PIPE_##from, PTOC_PIPE_##to, id)
#define ORDER(from, to) (SET(from, to, 1), WAIT(from, to, 1))
#define BARRIER(pipe) ptoc_sim_barrier(HERE, PTOC_PIPE_##pipe)
#define SIGNAL(pipe, mode, id) ptoc_sim_signal(HERE, PTOC_PIPE_##pipe, PTOC_SIM_##mode, id)
#define AWAIT(id) ptoc_sim_await(HERE, PTOC_PIPE_S, id)

ptoc_isa_operand tile(ptoc_memory memory, ptoc_layout layout, ptoc_dtype dtype, int64_t rows, int64_t columns,
                      int64_t address);
ptoc_isa_operand ub(ptoc_dtype dtype, int64_t rows, int64_t columns, int64_t address);
ptoc_isa_operand valid(ptoc_isa_operand operand, int64_t rows, int64_t columns);
ptoc_isa_operand compact(ptoc_isa_operand operand, int64_t rows, int64_t columns);
ptoc_isa_operand window(const void *pointer, ptoc_dtype dtype, int64_t rows, int64_t columns, int64_t stride);
ptoc_isa_operand transposed_window(const void *pointer, ptoc_dtype dtype, int64_t rows, int64_t columns,
                                   int64_t stride);
ptoc_isa_operand real(double value);
ptoc_isa_operand integer(int64_t value);

/* Between a UB tile's valid region and a packed array, with barriers on both sides. */
void put(ptoc_isa_operand operand, const void *values);
void get(void *values, ptoc_isa_operand operand);

/* Stops the test, with the line, unless the condition holds. */
#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
void expect(bool condition, const char *text, const char *file, int line);

#endif
