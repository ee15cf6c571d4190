/* The words of the loop IR's text form, shared by its printer, its parser and its verifier. */
#ifndef PTOC_IR_LOOP_SPELLING_H
#define PTOC_IR_LOOP_SPELLING_H

#include "ptoc/loop.h"

/* Each is indexed by its enum, and ends in NULL. */
extern const char *const ptoc_task_words[];
extern const char *const ptoc_placement_words[];
extern const char *const ptoc_section_words[];
extern const char *const ptoc_rounding_words[];
extern const char *const ptoc_comparison_words[];

typedef struct {
    const char *word;
    ptoc_node_kind kind;
    int operands;
    bool has_opcode;
    ptoc_opcode opcode;
} ptoc_node_word;

extern const ptoc_node_word ptoc_node_words[]; /* up to a NULL word */
/* NULL if no node has this kind and opcode. */
const ptoc_node_word *ptoc_word_of_node(const ptoc_scalar_op *is);

/* A part of a task's schedule that is a number or a switch, and is left out where it is zero. */
typedef struct {
    const char *word;
    size_t offset;  /* in ptoc_task */
    int max;        /* 0 for a bool */
    unsigned kinds; /* a bit for each kind of task that has it */
} ptoc_task_attribute;

extern const ptoc_task_attribute ptoc_task_attributes[]; /* up to a NULL word */
int ptoc_attribute_of(const ptoc_task *task, const ptoc_task_attribute *attribute);
void ptoc_set_attribute(ptoc_task *task, const ptoc_task_attribute *attribute, int value);

#endif
