"""What works on gradients before a step, and on the weights after it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from glia import _native
from glia._ops.autodiff import Gradients
from glia._tensor import Parameter, Tensor, TensorLike, tensor
from glia.nn._module import Module


def grad_norm(gradients: Iterable[TensorLike]) -> Tensor:
    """The Euclidean norm of all the gradients together."""
    return _native.grad_norm(as_gradients(gradients))


def clip_grad_norm(gradients: Iterable[TensorLike], max_norm: float) -> list[Tensor]:
    """The gradients, scaled down together if their norm is above `max_norm`."""
    clipped = _native.clip_grad_norm(as_gradients(gradients), max_norm)
    return Gradients(clipped, getattr(gradients, "cell_ids", ()))


class GradientAccumulator:
    """Averages the gradients of several batches for one step. Both its calls can be compiled."""

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self._parameters = list(parameters)
        self._sums = _native.GradientAccumulator(self._parameters)

    def add(self, gradients: Iterable[TensorLike], weight: TensorLike = 1) -> None:
        """For batches of unequal size, give each its size as its weight."""
        self._sums.add(as_gradients(gradients, self._parameters), tensor(weight, "float64"))

    def take(self) -> list[Tensor]:
        """The weighted mean of what was added since the last call."""
        return Gradients(self._sums.take(), [parameter.id for parameter in self._parameters])


class WeightAverage:
    """Running means of a model's parameters, and of the statistics of its batch norms."""

    def __init__(self, model: Module, decay: float = 0.999, start: int = 0) -> None:
        """A decay of 1 gives the plain mean. The first `start` updates are left out."""
        self._arguments = model, decay, start
        self._means = _native.WeightAverage(model._handle(), decay, start)

    def update(self) -> None:
        """Takes in the weights' present values. It can be compiled."""
        self._means.update()

    def apply(self) -> None:
        """Assigns the means to the weights. Before the first update it does nothing."""
        self._means.apply()

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """The same within a `with` block."""
        before = [(cell, cell.detach()) for _, cell in self._arguments[0]._cells()]
        self.apply()
        try:
            yield
        finally:
            for cell, value in before:
                cell.assign(value)

    def state_dict(self) -> dict[str, Tensor]:
        """The count of "updates", and each weight's mean: "mean.0.bias"."""
        return self._means.state()

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """If any name is missing, extra or misshapen, it raises and changes nothing."""
        self._means.load_state({name: tensor(value) for name, value in state.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments, self.state_dict()

    __setstate__ = load_state_dict


def as_gradients(
    gradients: Iterable[TensorLike], parameters: Sequence[Parameter] = ()
) -> list[Tensor]:
    if isinstance(gradients, Tensor | Mapping):
        raise TypeError("give a list with a gradient for each parameter, as `glia.grad` makes it")
    given = list(gradients)
    if any(isinstance(x, Parameter) for x in given):
        raise TypeError("these are parameters; give their gradients, as `glia.grad` makes them")
    targets = getattr(gradients, "cell_ids", ())
    is_comparable = len(targets) == len(given) == len(parameters)
    for place, target in enumerate(targets if is_comparable else ()):
        if target and target != parameters[place]._cell_id:
            raise _native.Error(
                f"gradient {place} was taken by another parameter than the one that it would "
                "update. A new model needs a new optimizer, and `optimizer.parameters()` has the "
                "right order. If this is meant, pass `list(gradients)`"
            )
    return [x if isinstance(x, Tensor) else tensor(x) for x in given]
