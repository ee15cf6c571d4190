"""Convolutions, pools, padding and interpolation."""

import math
from collections.abc import Sequence
from typing import Any

from ._errors import Unsupported
from ._operators import TRANSLATIONS, Translation, translates
from ._phrases import Phrase, Value, call, subscript


def brief(given: Sequence[Any]) -> Any:
    return given[0] if all(each == given[0] for each in given) else [*given]


def unless_usual(**options: tuple[Any, Any]) -> dict[str, Any]:
    """Each option is its value and its default."""
    values = {name: brief(value) if isinstance(value, list | tuple) else value for name, (value, _) in options.items()}
    return {name: value for name, value in values.items() if value != options[name][1]}


@translates("convolution _convolution")
def convolution(_: Value, x: Value, weight: Value, bias: Any, *rest: Any) -> Phrase:
    stride, padding, dilation, is_transposed, extra, groups = rest[:6]
    options = unless_usual(stride=(stride, 1), padding=(padding, 0), dilation=(dilation, 1), groups=(groups, 1))
    options |= unless_usual(output_padding=(extra, 0)) if is_transposed else {}
    name = f"conv{'_transpose' * is_transposed}{len(weight.shape) - 2}d"
    return call(name, x, weight, *[bias] * (bias is not None), **options)


def pool_options(kernel: list[Any], stride: list[Any], padding: list[Any], rounds_up: bool) -> dict[str, Any]:
    return unless_usual(stride=(stride or kernel, brief(kernel)), padding=(padding, 0), ceil_mode=(rounds_up, False))


def with_indices(function: str, *arguments: Any, **options: Any) -> list[Phrase]:
    pair = call(function, *arguments, **options, return_indices=True)
    return [call(function, *arguments, **options), subscript(pair, 0, "1")]


def max_pool(rank: int) -> Translation:
    def translation(result: Any, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> Any:
        options = pool_options(kernel, stride, padding, ceil) | unless_usual(dilation=(dilation, 1))
        return (call if isinstance(result, Value) else with_indices)(f"max_pool{rank}d", x, brief(kernel), **options)

    return translation


def average_pool(rank: int) -> Translation:
    def translation(_: Value, x: Value, kernel: Any, stride: Any, padding: Any, ceil: bool, *counting: Any) -> Phrase:
        counts_padding, divisor, *_rest = *counting, None
        options = unless_usual(count_include_pad=(counts_padding, True), divisor_override=(divisor, None))
        return call(f"avg_pool{rank}d", x, brief(kernel), **pool_options(kernel, stride, padding, ceil), **options)

    return translation


def adaptive_pool(kind: str, rank: int) -> Translation:
    def translation(result: Any, x: Value, _: Any) -> Any:
        counts = (result if kind == "avg" else result[0]).shape[-rank:]
        return (call if kind == "avg" else with_indices)(f"adaptive_{kind}_pool{rank}d", x, brief(counts))

    return translation


def padded(mode: str) -> Translation:
    return lambda _, x, widths: call("pad", x, widths, mode)


@translates("constant_pad_nd")
def constant_pad(result: Value, x: Value, widths: list[Any], filler: Any) -> Phrase:
    if 0 in x.shape:
        return call("full", result.shape, filler, x.dtype)
    return call("pad", x, widths, **unless_usual(value=(filler, 0))) if any(each != 0 for each in widths) else x


def interpolated(mode: str, antialias: bool = False) -> Translation:
    def translation(result: Value, x: Value, _: Any, *rest: Any) -> Phrase:
        """The overloads have a list of scales, or an argument for each."""
        aligns, *scales = (False, *rest) if mode.startswith("nearest") else rest
        scales = [None] if aligns else [*scales[0]] if isinstance(scales[0], list | tuple) else scales
        options = {"mode": mode, **unless_usual(align_corners=(aligns, False), antialias=(antialias, False))}
        sizes = result.shape[2:]
        if not any(scales):
            return call("interpolate", x, sizes, **options)
        for scale, before, after in zip(scales, x.shape[2:], sizes, strict=True):
            if not scale or (isinstance(before, int) and math.floor(before * scale) != after):
                raise Unsupported("its scales do not give its sizes")
        return call("interpolate", x, scale_factor=brief(scales), **options)

    return translation


TRANSLATIONS["upsample_bicubic2d"] = interpolated("bicubic")
TRANSLATIONS["_upsample_bicubic2d_aa"] = interpolated("bicubic", antialias=True)
TRANSLATIONS["_upsample_bilinear2d_aa"] = interpolated("bilinear", antialias=True)
for axes, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    TRANSLATIONS[f"upsample_{linear}{axes}d"] = interpolated(linear)
    TRANSLATIONS[f"upsample_nearest{axes}d"] = interpolated("nearest")
    TRANSLATIONS[f"_upsample_nearest_exact{axes}d"] = interpolated("nearest-exact")
    TRANSLATIONS[f"reflection_pad{axes}d"] = padded("reflect")
    TRANSLATIONS[f"replication_pad{axes}d"] = padded("replicate")
    TRANSLATIONS[f"avg_pool{axes}d"] = average_pool(axes)
    TRANSLATIONS[f"adaptive_max_pool{axes}d"] = adaptive_pool("max", axes)
    translates(f"max_pool{axes}d max_pool{axes}d_with_indices")(max_pool(axes))
    translates(f"adaptive_avg_pool{axes}d _adaptive_avg_pool{axes}d")(adaptive_pool("avg", axes))
