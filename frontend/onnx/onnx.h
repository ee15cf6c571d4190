/* ONNX models: from the bytes of a file to a program in the stage language. */
#ifndef PTOC_FRONTEND_ONNX_ONNX_H
#define PTOC_FRONTEND_ONNX_ONNX_H

#include "ptoc/module.h"

/* What the user says of a named dim. Equal bounds fix it. */
typedef struct {
    const char *name;
    int64_t min, max;
} ptoc_onnx_range;

typedef struct {
    const char *path; /* for messages, and for the folder that holds external data */
    const void *bytes;
    size_t size;
    PTOC_ARRAY(ptoc_onnx_range) ranges;
    bool skips_weights; /* large ones in external data are not read, and become plain inputs */
} ptoc_onnx_request;

/* What the language cannot say of one of the kernel's arguments. */
typedef struct {
    const char *name;
    const void *contents;
} ptoc_onnx_argument;

typedef struct {
    ptoc_text program;
    PTOC_ARRAY(ptoc_onnx_argument) arguments;
    ptoc_quantizations quantizations;
} ptoc_onnx_model;

/* Takes any bytes. Reports what is wrong and returns NULL. */
const ptoc_onnx_model *ptoc_import_onnx(ptoc_context *context, const ptoc_onnx_request *request);

/* Gives a module that was parsed from the model's program the model's names, weights and quantisation. */
void ptoc_complete_onnx_module(ptoc_module *module, const ptoc_onnx_model *model);

#endif
