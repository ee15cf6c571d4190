/* The ways to write a convolution as a matmul.
 *
 * The outer spatial axes are batch axes, the last one is one side of the result, and K is the taps and the channels.
 * The cube reads K in segments, with a transfer for each, so the forms differ in how long those are. */
#ifndef PTOC_PASSES_GRAPH_EXPAND_CONVOLUTIONS_FORMS_H
#define PTOC_PASSES_GRAPH_EXPAND_CONVOLUTIONS_FORMS_H

#include "passes/analysis/largest_point.h"
#include "passes/graph/axes.h"
#include "ptoc/chip.h"

enum { BATCH, CHANNELS, FIRST_SPATIAL, MAX_IMAGE_RANK = 5 };

/* By the axes of the image. */
typedef struct {
    ptoc_value *x, *w;
    const ptoc_type *result;
    const ptoc_extent *groups;
    int last;
    int64_t strides[MAX_IMAGE_RANK], dilations[MAX_IMAGE_RANK];
    int64_t before[MAX_IMAGE_RANK], after[MAX_IMAGE_RANK]; /* zeros, which `x` lacks */
    bool is_output;                                        /* as planes, perhaps after elementwise work */
    bool gets_channels_last;                               /* a supposition, about an image that is computed */
} convolution;

typedef enum {
    IN_PLACE,      /* the image is not copied */
    PLANES,        /* [B, C, *spatial] */
    ROWS,          /* [B, *outer, C, W], so that the channels of neighbouring rows are one segment */
    CHANNELS_LAST, /* [B, *spatial, C] */
    PATCHES,       /* [B, *positions, K], where windows do not overlap */
} image_layout;

typedef struct {
    image_layout layout;
    bool has_pixel_rows; /* the image is the left operand, and the result has its channels last */
    int segment_axis;    /* the innermost of K: the channels, or the taps along a spatial axis */
    int pitch;           /* the rows of a copy are a multiple of this apart */

    double cycles; /* estimated */
} form;

/* Every `thinning`th element of the axis is all that any tap reads. */
static inline int64_t thinning_of(const convolution *c, int axis)
{
    return ptoc_equals_int(c->w->type->shape[axis], 1) ? c->strides[axis]
                                                       : ptoc_gcd(c->strides[axis], c->dilations[axis]);
}

/* choose.c */
/* Whether the value is a view of an argument, and its strides at that point. */
bool ptoc_strides_in_memory(const ptoc_value *value, ptoc_sweep_point point, int64_t *strides);
form ptoc_fastest_form(const convolution *c, const ptoc_chip *chip, ptoc_sweep_point point);

/* image.c: the padded image in the form's layout, as windows [B, C, *positions, *taps]. */
ptoc_value *ptoc_windows_in_layout(ptoc_builder *b, const convolution *c, form f, int line_bytes);
/* The padded image, without the elements that no tap reads. */
ptoc_value *ptoc_thinned_image(ptoc_builder *b, const convolution *c);
/* A `copy` in which the stride of one axis is whole lines of L2, and that of the last but one a multiple of `pitch`. */
ptoc_value *ptoc_build_aligned_copy(ptoc_builder *b, ptoc_value *x, int axis, int line_bytes, int pitch);

#endif
