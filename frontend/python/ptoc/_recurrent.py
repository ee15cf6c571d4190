"""Recurrent layers. PyTorch would unroll them as it traces, which is slow and fixes the number of steps.

So a trace sees each direction of each layer as the input's product for all steps, and then one operator for the loop.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from ._errors import Error
from ._operators import NAMESPACE, TRANSLATIONS
from ._phrases import call

LAYERS = {torch.rnn_tanh: "tanh", torch.rnn_relu: "relu", torch.gru: "gru", torch.lstm: "lstm"}


def order_of(x: Tensor, reverse: bool) -> range:
    return range(len(x))[:: -1 if reverse else 1]


def states_for(x: Tensor, h: Tensor) -> Tensor:
    return h.new_empty(x.shape[0], *h.shape)


# These match library/recurrent.pto. They run only where two traces are compared.


def rnn_steps(x: Tensor, h: Tensor, weight: Tensor, is_relu: bool, reverse: bool) -> tuple[Tensor, Tensor]:
    states = states_for(x, h)
    for at in order_of(x, reverse):
        states[at] = h = (torch.relu if is_relu else torch.tanh)(x[at] + linear(h, weight))
    return states, h


def gru_steps(x: Tensor, h: Tensor, weight: Tensor, bias: Tensor | None, reverse: bool) -> tuple[Tensor, Tensor]:
    states = states_for(x, h)
    for at in order_of(x, reverse):
        states[at] = h = torch.gru_cell(x[at], h, torch.eye(len(weight)).to(x), weight, None, bias)
    return states, h


def lstm_steps(
    x: Tensor, h: Tensor, c: Tensor, weight: Tensor, projection: Tensor | None, reverse: bool
) -> tuple[Tensor, Tensor, Tensor]:
    states = states_for(x, h)
    for at in order_of(x, reverse):
        admit, forget, new, emit = (x[at] + linear(h, weight)).chunk(4, -1)
        c = forget.sigmoid() * c + admit.sigmoid() * new.tanh()
        shown = emit.sigmoid() * c.tanh()
        states[at] = h = shown if projection is None else linear(shown, projection)
    return states, h, c


def as_operator(steps: Any, state_count: int) -> Any:
    operator = torch.library.custom_op(f"{NAMESPACE}::{steps.__name__}", steps, mutates_args=())
    operator.register_fake(
        lambda x, *rest: (states_for(x, rest[0]), *(each.new_empty(each.shape) for each in rest[:state_count]))
    )
    TRANSLATIONS[steps.__name__] = lambda _, *arguments: call(steps.__name__, *arguments)
    return operator


RNN_STEPS, GRU_STEPS, LSTM_STEPS = as_operator(rnn_steps, 1), as_operator(gru_steps, 1), as_operator(lstm_steps, 2)


def one_direction(kind: str, x: Tensor, state: list[Tensor], weights: Any, has_biases: bool, reverse: bool) -> Any:
    """The output at each step, then the last state."""
    of_input, of_state = weights[:2]
    input_bias, state_bias = weights[2:4] if has_biases else (None, None)
    projection = weights[-1] if len(weights) % 2 else None
    # A GRU's reset gate scales the state's bias, so that one stays in the loop.
    gates = linear(x, of_input, weights[2] + weights[3] if has_biases and kind != "gru" else input_bias)
    if any(each.dtype != gates.dtype for each in (*state, of_state)):
        raise Error("a recurrent layer needs one type for its input, state and weights, and no autocast")
    if kind == "gru":
        return GRU_STEPS(gates, *state, of_state, state_bias, reverse)
    if kind == "lstm":
        return LSTM_STEPS(gates, *state, of_state, projection, reverse)
    return RNN_STEPS(gates, *state, of_state, kind == "relu", reverse)


def layers(kind: str, x: Tensor, initial: Any, weights: Any, *options: Any) -> tuple[Tensor, ...]:
    """The arguments after `kind` are those of `torch.lstm`."""
    has_biases, count, dropout, is_training, is_bidirectional, is_batch_first = options
    directions = 1 + is_bidirectional
    per_direction = len(weights) // (count * directions)
    x, finals = x.transpose(0, 1) if is_batch_first else x, []
    for layer in range(count):
        x, outputs = torch.dropout(x, dropout, True) if layer and dropout and is_training else x, []
        for at in range(layer * directions, (layer + 1) * directions):
            state = [each[at] for each in (initial if kind == "lstm" else [initial])]
            own = weights[at * per_direction : (at + 1) * per_direction]
            output, *final = one_direction(kind, x, state, own, has_biases, bool(at % directions))
            outputs.append(output)
            finals.append(final)
        x = torch.cat(outputs, -1)
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def as_loops(kind: str, *arguments: Any, **keywords: Any) -> Any:
    """A packed sequence has the sizes of its batches before the weights."""
    return layers(kind, *arguments) if not keywords and isinstance(arguments[3], bool) else NotImplemented
