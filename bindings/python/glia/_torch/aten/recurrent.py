"""Recurrent layers, as one loop for each layer and direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import glia
from glia import Tensor
from glia._dispatch import apply
from glia._torch.aten.operands import widened
from glia._torch.aten.registry import converts

State = Sequence[Tensor]
#: The next state, from the projections of the input and of the hidden state.
Step = Callable[[Tensor, Tensor, State], State]


def _lstm_step(x: Tensor, hidden: Tensor, state: State) -> State:
    admit, keep, candidate, emit = glia.chunk(x + hidden, 4, 1)
    cell = glia.sigmoid(keep) * state[1] + glia.sigmoid(admit) * glia.tanh(candidate)
    return glia.sigmoid(emit) * glia.tanh(cell), cell


def _gru_step(x: Tensor, hidden: Tensor, state: State) -> State:
    xs, hs = glia.chunk(x, 3, 1), glia.chunk(hidden, 3, 1)  # reset, update, candidate
    candidate = glia.tanh(xs[2] + glia.sigmoid(xs[0] + hs[0]) * hs[2])
    return [glia.lerp(candidate, state[0], glia.sigmoid(xs[1] + hs[1]))]


def _scan(
    step: Step, x: Tensor, start: State, weights: Sequence[Tensor], has_biases: bool, reverse: bool
) -> list[Tensor]:
    """The last state, and then the outputs, of one direction over [time, batch, width]."""
    input_weight, hidden_weight, *others = weights
    input_bias, hidden_bias = others[:2] if has_biases else (None, None)
    projections = others[2:] if has_biases else others
    # Biases that are only added need one gradient, and not one for each step.
    if step is not _gru_step and has_biases:
        input_bias, hidden_bias = others[0] + others[1], None

    def body(arguments: list[Tensor]) -> list[Tensor]:
        *state, entry = arguments
        hidden, *cell = step(entry, glia.linear(state[0], hidden_weight, hidden_bias), state)
        for projection in projections:
            hidden = glia.linear(hidden, projection)
        return [hidden, *cell, hidden]

    entries = glia.linear(x, input_weight, input_bias)
    return list(apply("scan", body, start, [entries], None, reverse))


def recurrent(
    step: Step,
    x: Tensor,
    state: Tensor | State,
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    parts = [state] if isinstance(state, Tensor) else state
    # In bfloat16, a state would lose the small changes of each step.
    starts = list(zip(*(glia.unbind(widened(part)) for part in parts), strict=True))
    count = len(weights) // len(starts)
    sequence = widened(glia.transpose(x, 0, 1) if batch_first else x)
    ends: list[State] = []
    for layer in range(layers):
        if layer > 0 and train and dropout > 0:
            # With the samples first, the mask does not depend on how ranks share them.
            sequence = glia.transpose(glia.dropout(glia.transpose(sequence, 0, 1), dropout), 0, 1)
        outputs = []
        for reverse in (False, True)[: 1 + bidirectional]:
            own = [widened(each) for each in weights[len(ends) * count :][:count]]
            *end, output = _scan(step, sequence, starts[len(ends)], own, has_biases, reverse)
            ends.append(end)
            outputs.append(output)
        sequence = glia.concat(outputs, -1)
    last = (glia.stack(part) for part in zip(*ends, strict=True))
    return glia.transpose(sequence, 0, 1) if batch_first else sequence, *last


converts("lstm.input")(partial(recurrent, _lstm_step))
converts("gru.input")(partial(recurrent, _gru_step))
converts("rnn_tanh.input")(partial(recurrent, lambda x, hidden, _: [glia.tanh(x + hidden)]))
converts("rnn_relu.input")(partial(recurrent, lambda x, hidden, _: [glia.relu(x + hidden)]))
