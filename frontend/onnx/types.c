/* ONNX's element types, and the language's for them. */
#include "frontend/onnx/importer.h"

#include <limits.h>

static const struct {
    const char *name;
    ptoc_dtype dtype;
} all_types[] = {
    {"undefined"},
    {"f32", PTOC_F32},
    {"uint8", PTOC_U8},
    {"i8", PTOC_I8},
    {"uint16"},
    {"int16"},
    {"i32", PTOC_I32},
    {"i64", PTOC_I64},
    {"string"},
    {"bool", PTOC_BOOL},
    {"f16", PTOC_F16},
    {"float64"},
    {"uint32"},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bf16", PTOC_BF16},
    {"float8e4m3fn", PTOC_F8E4M3},
    {"float8e4m3fnuz"},
    {"float8e5m2", PTOC_F8E5M2},
    {"float8e5m2fnuz"},
    {"uint4", PTOC_U8},
    {"int4", PTOC_I4},
    {"float4e2m1", PTOC_F4E2M1},
    {"float8e8m0", PTOC_E8M0},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

bool onnx_is_among(onnx_type type, unsigned types)
{
    return (unsigned)type < PTOC_COUNT(all_types) && types >> type & 1;
}

const char *onnx_type_name(ptoc_context *context, onnx_type type)
{
    return onnx_is_among(type, UINT_MAX) ? all_types[type].name : ptoc_format(context, "type%d", (int)type);
}

ptoc_dtype onnx_language_type(onnx_type type)
{
    return all_types[type].dtype;
}

const char *onnx_dtype(onnx_type type)
{
    return onnx_is_among(type, ONNX_ANY & ~(1U << ONNX_F64)) ? ptoc_dtype_name(onnx_language_type(type)) : "undefined";
}

onnx_type onnx_type_attribute(onnx_importer *im, const char *name, onnx_type otherwise, unsigned allowed)
{
    int64_t given = onnx_integer(im, name, 0);
    onnx_type type = given < 0 || given > INT_MAX ? 0 : given ? (onnx_type)given : otherwise;
    if (!onnx_is_among(type, allowed))
        onnx_fail(im, "the type %s is not supported here", onnx_type_name(im->context, type));
    return type;
}
