"""Operators that are calls of the functions in library/: special functions, linear algebra and bags of embeddings."""

import math
from typing import Any

import torch

from ._casts import as_float
from ._errors import Unsupported
from ._library import library
from ._operators import TRANSLATIONS, Translation, translates
from ._phrases import Phrase, Value, call, infix, method, subscript

SPECIAL = {name: name for name in ("lgamma", "digamma", "erfc", "erfinv")}
SPECIAL |= {"i0": "modified_bessel_i0", "special_i1": "modified_bessel_i1"}
SPECIAL |= {
    f"special_{name}": name
    for name in """bessel_j0 bessel_j1 bessel_y0 bessel_y1 erfcx i0e i1e modified_bessel_i0 modified_bessel_i1
    modified_bessel_k0 modified_bessel_k1 ndtri scaled_modified_bessel_k0 scaled_modified_bessel_k1
    spherical_bessel_j0 zeta""".split()  # noqa: SIM905
}
SPECIAL |= {f"special_{name}": name for name in library() if "_polynomial_" in name}
LARGEST_FACTORIAL = 34  # that f32 holds


def typed_as(value: Phrase, result: Value) -> Phrase:
    return value if result.dtype == torch.float32 else call("promote", value, result.dtype)


def float_tensor(x: Any) -> Phrase:
    return as_float(x) if isinstance(x, Value) else call("full", [], x, torch.float32)


def special(name: str) -> Translation:
    return lambda result, *operands: typed_as(call(name, *map(float_tensor, operands)), result)


TRANSLATIONS.update({operator: special(name) for operator, name in SPECIAL.items()})


@translates("polygamma")
def polygamma(result: Value, order: int, x: Value) -> Phrase:
    if order > LARGEST_FACTORIAL:
        raise Unsupported(f"its order must be at most {LARGEST_FACTORIAL}")
    scaled = infix(call("zeta", float_tensor(order + 1), as_float(x)), "*", -((-1.0) ** order) * math.factorial(order))
    return typed_as(scaled if order else call("digamma", as_float(x)), result)


# Linear algebra. An operator that only PyTorch's backward pass needs more results of gives just the first.


def transposed(x: Phrase, does: bool = True) -> Phrase:
    return method(x, "transpose", -1, -2) if does else x


def zeros(results: list[Value]) -> list[Phrase]:
    return [call("zeros", each.shape, each.dtype) for each in results]


def applied(inverse: Phrase, b: Value, is_left: bool) -> Phrase:
    return infix(inverse, "@", b) if is_left else infix(b, "@", inverse)


@translates("linalg_solve_triangular")
def solve_triangular(_: Value, a: Value, b: Value, is_upper: bool, is_left: bool, is_unit: bool) -> Phrase:
    return applied(call("triangular_inverse", a, is_upper, is_unit), b, is_left)


@translates("linalg_cholesky_ex")
def cholesky(results: list[Value], a: Value, is_upper: bool, _: bool) -> Phrase | list[Phrase]:
    return zeros(results) if 0 in a.shape else call("cholesky", a, is_upper)


@translates("linalg_lu_factor_ex")
def lu_factor(results: list[Value], a: Value, pivots: bool, _: bool) -> Phrase | list[Phrase]:
    if not pivots:
        raise Unsupported("it needs pivot=True")
    return zeros(results) if 0 in a.shape else call("lu_factor", a)


@translates("lu_unpack")
def lu_unpack(results: list[Value], lu: Value, pivots: Value, *_: bool) -> list[Phrase]:
    rows, count = lu.shape[-2], call("min", *lu.shape[-2:])
    lower = infix(call("tril", call("narrow", lu, -1, 0, count), -1), "+", call("eye", rows, count))
    return [call("lu_permutation", pivots, rows), lower, call("triu", call("narrow", lu, -2, 0, count))]


@translates("linalg_lu_solve")
def lu_solve(_: Value, lu: Value, pivots: Value, b: Value, is_left: bool, is_adjoint: bool) -> Phrase:
    return applied(transposed(call("lu_inverse", lu, pivots), is_adjoint), b, is_left)


@translates("linalg_inv_ex")
def inverse(results: list[Value], a: Value, _: bool) -> Phrase | list[Phrase]:
    return zeros(results) if 0 in a.shape else call("inverse", a)


@translates("_linalg_det")
def determinant(results: list[Value], a: Value) -> list[Phrase]:
    return [call("ones", results[0].shape) if 0 in a.shape else call("prod", call("determinant_factors", a), -1)]


@translates("_linalg_slogdet")
def log_determinant(results: list[Value], a: Value) -> list[Phrase]:
    if 0 in a.shape:
        return [call("ones", results[0].shape), call("zeros", results[1].shape)]
    factors = call("determinant_factors", a)
    return [call("prod", call("sign", factors), -1), call("sum", call("log", call("abs", factors)), -1)]


@translates("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(results: list[Value], table: Value, ids: Value, offsets: Value, *options: Any) -> list[Phrase]:
    _, mode, _, weights, _, padding = options
    count, rows = results[0].shape[0], subscript(table, 0, ids.text)
    if 0 in ids.shape:
        return [call("zeros", results[0].shape, table.dtype)]
    bags = call("bag_of", ids, offsets, count, padding)
    rows = rows if weights is None else infix(rows, "*", subscript(weights, 1, "None"))
    sums = call("bag_sums", rows, bags, count)
    means = call("promote", infix(sums, "/", call("maximum", call("bag_sizes", bags, count), 1)), table.dtype)
    return [(sums, means, call("bag_maxima", rows, bags, count))[mode]]
