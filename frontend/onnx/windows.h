/* What convolutions and pools share: the window that slides over the axes after the batch and the channels. */
#ifndef PTOC_FRONTEND_ONNX_WINDOWS_H
#define PTOC_FRONTEND_ONNX_WINDOWS_H

#include "frontend/onnx/importer.h"

enum { ONNX_FIRST_SPATIAL = 2, ONNX_MAX_SPATIAL_RANK = 5 };

typedef enum { ONNX_PADS_GIVEN, ONNX_PADS_NONE, ONNX_SAME_UPPER, ONNX_SAME_LOWER } onnx_auto_pad;

/* The arrays are indexed by the tensor's axis. */
typedef struct {
    int rank;
    int64_t sizes[ONNX_MAX_RANK], strides[ONNX_MAX_RANK], dilations[ONNX_MAX_RANK];
    onnx_auto_pad auto_pad;
    onnx_margins margins;
} onnx_window;

/* An attribute with a number for each spatial axis. False if it is left out, and then `numbers` is all `least`. */
bool onnx_spatial_attribute(onnx_importer *im, const char *name, int rank, int64_t least, int64_t *numbers);
/* From the node's attributes. The weight gives the sizes, if there is one. The margins are only those of `pads`. */
onnx_window onnx_read_window(onnx_importer *im, const onnx_value *x, const onnx_value *weight);
void onnx_apply_auto_pad(onnx_window *window, const onnx_shape *input);
int64_t onnx_span(const onnx_window *window, int axis);
onnx_shape onnx_windowed_shape(onnx_importer *im, const onnx_value *x, const onnx_window *window);
/* Whether the margins are fixed and the same at both ends, as PyTorch's functions take them. */
bool onnx_is_padded_evenly(const onnx_window *window, int64_t *amounts);
const char *onnx_spatial_text(const onnx_importer *im, int rank, const int64_t *numbers); /* `[3, 3]` */

/* pools.c */
onnx_value *onnx_average_pool(onnx_importer *im, onnx_value *x);
onnx_value *onnx_global_pool(onnx_importer *im, const onnx_value *x, const char *function);

#endif
