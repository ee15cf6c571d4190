"""A decoder of any number of layers, in the three ways to spell it. `transformer.py SPELLING LAYERS` prints one."""

import sys

HEAD = """\
dim S in 1..4096 sweep 512
dim H = 8
dim D = 64
dim E = H * D
dim I = 4 * E
input x: f16[1, S, E]
output y: f16[1, S, E]
tolerance rtol=3e-2, atol=5e-2

fn heads(t) = t.view(1, S, H, D).transpose(1, 2)
fn layer(h, g1, wq, wk, wv, wo, g2, wg, wu, wd) {
  n = rms_norm(h, [E], g1)
  a = scaled_dot_product_attention(heads(n @ wq.T), heads(n @ wk.T), heads(n @ wv.T), is_causal=True)
  r = h + a.transpose(1, 2).reshape(1, S, E) @ wo.T
  m = rms_norm(r, [E], g2)
  return r + (silu(m @ wg.T) * (m @ wu.T)) @ wd.T
}
"""
GAIN, SQUARE = ("E", "normal(1, 0.1)"), ("E, E", "normal(0, E ** -0.5)")
UP, DOWN = ("I, E", "normal(0, E ** -0.5)"), ("E, I", "normal(0, I ** -0.5)")
WEIGHTS = {
    "g1": GAIN,
    "wq": SQUARE,
    "wk": SQUARE,
    "wv": SQUARE,
    "wo": SQUARE,
    "g2": GAIN,
    "wg": UP,
    "wu": UP,
    "wd": DOWN,
}


def inputs(suffix: str, leading_axes: str) -> list[str]:
    return [f"input {name}{suffix}: f16[{leading_axes}{shape}] ~ {draw}" for name, (shape, draw) in WEIGHTS.items()]


def apply_layer(suffix: str) -> str:
    return f"h = layer(h, {', '.join(name + suffix for name in WEIGHTS)})"


def program(declarations: list[str], body: list[str]) -> str:
    return HEAD + "\n".join([*declarations, "h = x", *body, "y = h", ""])


def separate(layers: int) -> str:
    declarations = [line for i in range(layers) for line in inputs(f"_{i}", "")]
    return program(declarations, [apply_layer(f"_{i}") for i in range(layers)])


def stacked(layers: int) -> str:
    return program(inputs("s", f"{layers}, "), [apply_layer(f"s[{i}]") for i in range(layers)])


def loop(layers: int) -> str:
    return program(inputs("s", f"{layers}, "), [f"for l in range({layers}) {{", "  " + apply_layer("s[l]"), "}"])


SPELLINGS = {spelling.__name__: spelling for spelling in (separate, stacked, loop)}

if __name__ == "__main__":
    print(SPELLINGS[sys.argv[1]](int(sys.argv[2])), end="")
