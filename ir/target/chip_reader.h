/* Reads chip descriptions: the built-in ones of ir/target/chips/, or a user's file. */
#ifndef PTOC_IR_TARGET_CHIP_READER_H
#define PTOC_IR_TARGET_CHIP_READER_H

#include "ptoc/chip.h"
#include "ptoc/context.h"

#define PTOC_DEFAULT_CHIP "910b2"

/* A built-in chip's name, in any case, or else the path of a description. Reports what is wrong and returns false. */
bool ptoc_load_chip(ptoc_context *context, const char *name_or_path, ptoc_chip *chip);

const ptoc_chip *ptoc_load_builtin_chips(ptoc_context *context, int *count);

/* The name of the built-in chip that serves an SoC such as "Ascend910B2C", or NULL. */
const char *ptoc_chip_for_soc(ptoc_context *context, const char *soc);

/* The names of the built-in chips, parted by commas. */
const char *ptoc_builtin_chip_names(ptoc_context *context);

bool ptoc_is_builtin_chip(const char *name);

#endif
