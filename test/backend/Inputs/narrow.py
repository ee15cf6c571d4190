"""Cases for kernels.py with types of 16 bits and fewer. PyTorch is the witness for fp8."""

import numpy as np
import torch
from kernels import Array, Kernel, draw, main, poisoned
from numpy.testing import assert_allclose, assert_array_equal

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def random_bytes(*shape: int) -> Array:
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, np.uint8)


def nibbles(pairs: Array) -> Array:
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


def encode(values: Array, dtype: torch.dtype) -> Array:
    return torch.from_numpy(values).to(dtype).view(torch.uint8).numpy()


def decode(codes: Array, dtype: torch.dtype) -> Array:
    return torch.from_numpy(codes).view(dtype).float().numpy()


def int4(kernel: Kernel) -> list[Array]:
    packed, real, codes = random_bytes(4, 128), 4 * draw(4, 128, dtype=np.float16), random_bytes(64)
    values = (nibbles(packed).astype(int) ^ 8) - 8
    for count in (2, 70, 128):
        whole, short = poisoned(4, 256, dtype=np.float16), poisoned(4, count, dtype=np.float16)
        repacked, copied = np.zeros((4, 64), np.uint8), np.zeros(64, np.uint8)
        kernel.run([packed, real, codes, whole, short, repacked, copied], [count])
        assert_array_equal(whole, values)
        assert_array_equal(short, values[:, :count])
        assert_array_equal(nibbles(repacked), np.clip(np.rint(real), -8, 7).astype(int) & 15)
        assert_array_equal(copied, codes)
    return [whole, short, repacked]


def small_floats(kernel: Kernel) -> list[Array]:
    codes = np.arange(256, dtype=np.uint8)
    grids = [np.sort(grid[np.isfinite(grid)]) for grid in (decode(codes, E4M3), decode(codes, E5M2))]
    edges = [464, 465, -465, 61439, 61440, np.inf, -np.inf, np.nan]
    wide = np.concatenate([*grids, *((grid[1:] + grid[:-1]) / 2 for grid in grids), edges]).astype(np.float32)
    wide = np.concatenate([wide, 30 * draw(2048 - len(wide))])
    brain = np.append(np.arange(-94, 95) / 8, [np.inf, -np.inf, np.nan]).astype(np.float32).reshape(2, 96)
    a, b, bias = encode(draw(20, 80), E4M3), encode(draw(80, 48), E5M2), draw(48)
    decoded, e4m3, e5m2, c = poisoned(2, 256), np.zeros(2048, np.uint8), np.zeros(2048, np.uint8), poisoned(20, 48)
    from_fp4, fp4 = np.zeros((2, 400), np.uint8), np.zeros((2, 2, 48), np.uint8)
    outputs = [decoded, e4m3, e5m2, from_fp4, fp4, c]
    kernel.run([codes, wide, encode(brain, torch.bfloat16), a, b, bias, *outputs], [])

    assert_array_equal(decoded, [decode(codes, E4M3), decode(codes, E5M2)])
    assert_array_equal(decode(e4m3, E4M3), np.where(abs(wide) > 464, np.nan, decode(encode(wide, E4M3), E4M3)))
    assert_array_equal(decode(e5m2, E5M2), decode(encode(wide, E5M2), E5M2))
    assert_array_equal(decode(from_fp4, torch.bfloat16), FP4[nibbles(codes.reshape(2, 128))[:, :200]])
    size = np.minimum(np.nan_to_num(abs(brain)), 6)[..., None]
    nearest = np.argmin(abs(size - FP4[:8]) + np.arange(8) % 2 / 1000, -1)
    assert_array_equal(FP4[nibbles(fp4)], np.copysign(FP4[np.stack([nearest, (size >= FP4[1:8]).sum(-1)])], brain))
    assert_allclose(c, 2 * decode(a, E4M3) @ decode(b, E5M2) + bias, atol=1e-4)
    return outputs


def block_scaled(kernel: Kernel) -> list[Array]:
    results = []
    for rows, depth in [(1, 64), (48, 448), (21, 320)]:
        a8, b8 = encode(draw(rows, depth), E4M3), encode(draw(40, depth), E5M2)
        a4, b4 = random_bytes(rows, depth // 2), random_bytes(40, depth // 2)
        left, right = (124 + random_bytes(count, depth // 32) % 7 for count in (rows, 40))
        right[7, -1] = 255
        bias, y = draw(40), poisoned(2, rows, 40)
        kernel.run([a8, b8, a4, b4, left, right, bias, y], [rows, depth])
        left, right = (decode(scales, torch.float8_e8m0fnu).astype(float).repeat(32, 1) for scales in (left, right))
        assert_allclose(y[0], (decode(a8, E4M3) * left) @ (decode(b8, E5M2) * right).T + bias, atol=2e-3)
        assert_allclose(y[1], (FP4[nibbles(a4)] * left) @ (FP4[nibbles(b4)] * right).T, atol=2e-3)
        results.append(y)
    return results


def halves(kernel: Kernel) -> list[Array]:
    h, s, r = 40 * draw(2, 16, 32, dtype=np.float16), random_bytes(2, 16, 64).view(np.int16) // 200, draw(16, 32)
    h[:, ::2] *= np.float16(2**-22)  # subnormals
    r[::2] *= 2**-17
    outputs = [poisoned(24, 16, 32, dtype=np.float16), np.zeros((28, 16, 32), np.int16), np.zeros((16, 32), np.uint8)]
    kernel.run([h, s, r, *outputs], [])

    def arithmetic(a: Array, b: Array) -> list[Array]:
        operations = (np.add, np.subtract, np.multiply, np.maximum, np.minimum)
        return [f(a, other) for f in operations for other in (b, a.dtype.type(3), b[0, :16, None], b[0])]

    near = r.astype(np.float16)
    odd = ((near.view(np.uint16) - (abs(near) > abs(r))) | (near != r)).view(np.float16)
    axpy = arithmetic(*h)[-1] + h[0] * np.float16(0.5)
    assert_array_equal(outputs[0][:20], arithmetic(*h))
    assert_allclose(outputs[0][20], axpy, rtol=2**-10, atol=2**-24)
    assert_array_equal(outputs[0][21:], [s[0], s.view(np.uint8).reshape(-1, 32)[:16], odd])
    words = s[0].view(np.int32)
    shifts = [s[0] << 3, s[0] >> 3, (words << 5).view(np.int16), (words >> 5).view(np.int16)]
    bits = [s[0] & s[1], s[0] | s[1], *shifts]
    assert_array_equal(outputs[1], [*arithmetic(*s), *bits, np.full((16, 32), -77), np.rint(h[0])])
    assert_array_equal(outputs[2], np.rint(abs(h[0])))
    return outputs


def fractal_weights(kernel: Kernel) -> list[Array]:
    for count in (64, 65552):
        x, w, y = draw(16, 64, dtype=np.float16), draw(4, count, 16, dtype=np.float16), poisoned(16, 32)
        kernel.run([x, w, y], [count])
        assert_allclose(y, x.astype(float) @ w[:, 16:48].transpose(0, 2, 1).reshape(64, 32), atol=1e-4)
    if kernel.manifest["chip"] != "a5":
        assert kernel.launch([x, draw(4, 65568, 16, dtype=np.float16), y.copy()], [65568]) != 0
        assert "skips 65536 blocks between rows" in kernel.error(), kernel.error()
    return [y]


if __name__ == "__main__":
    main([int4, small_floats, block_scaled, halves, fractal_weights])
