"""Runs cases in PyTorch, in float64, and keeps their tensors as "<case>/<group>/<name>".

A case's random numbers depend on its name alone, so a new case leaves the others as they were.
Inputs and weights are drawn and stored in float32, so both precisions start from the same values.
"""

import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

Draw = Callable[[], Tensor]
Named = Mapping[str, Tensor]


def normal(*shape: int, scale: float = 1) -> Draw:
    return lambda: scale * torch.randn(shape, dtype=torch.float32)


def uniform(low: float, high: float, *shape: int) -> Draw:
    return lambda: torch.empty(shape, dtype=torch.float32).uniform_(low, high)


def integers(low: int, high: int, *shape: int) -> Draw:
    return lambda: torch.randint(low, high, shape)


def whole_floats(*shape: int) -> Draw:
    """So few distinct values that there are zeros and ties."""
    return lambda: torch.randint(-2, 3, shape, dtype=torch.float32)


def booleans(*shape: int) -> Draw:
    return lambda: torch.rand(shape) < 0.7


def given(values: Any) -> Draw:
    exact = torch.tensor(values)
    return lambda: exact.float() if exact.is_floating_point() else exact


def numbered(tensors: Iterable[Tensor]) -> Named:
    return {str(index): tensor for index, tensor in enumerate(tensors)}


def flatten(result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    return [tensor for part in result for tensor in flatten(part)]


def state_of(module: nn.Module) -> Named:
    """Unlike `state_dict`, this has a tied weight once."""
    return dict([*module.named_parameters(), *module.named_buffers()])


def probe(like: Tensor) -> Tensor:
    """Irregular weights, which tests/reference/ works out too so that they need no storing."""
    return torch.cos(1.7 * torch.arange(like.numel(), dtype=torch.float64) + 1).view(like.shape)


def derivatives(scalar: Tensor, targets: Named) -> Named:
    values = torch.autograd.grad(
        scalar, list(targets.values()), create_graph=True, materialize_grads=True
    )
    return dict(zip(targets, values, strict=True))


class Recorder:
    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}

    def store(self, case: str, group: str, tensors: Named) -> None:
        for name, tensor in tensors.items():
            key = f"{case}/{group}/{name}"
            if key in self.tensors or not tensor.isfinite().all():
                raise ValueError(f"{key} is repeated or not finite")
            self.tensors[key] = tensor.detach().clone(memory_format=torch.contiguous_format)

    def start(self, case: str, draws: Iterable[Draw]) -> list[Tensor]:
        """Seeds a case, and stores its inputs and gives them in float64."""
        torch.manual_seed(zlib.crc32(case.encode()))
        inputs = [draw() for draw in draws]
        self.store(case, "input", numbered(inputs))
        return [x.double().requires_grad_() if x.is_floating_point() else x for x in inputs]

    def randomize(self, case: str, module: nn.Module) -> None:
        """Replaces the initial state, whose zeros and ones would hide faults, and stores it."""
        state = {}
        for name, tensor in state_of(module).items():
            low, high = (0.5, 1.5) if name.endswith("running_var") else (-0.6, 0.6)
            drawn = uniform(low, high, *tensor.shape)()
            state[name] = drawn if tensor.is_floating_point() else tensor
        module.load_state_dict(state, strict=False)
        self.store(case, "state", state)

    def differentiate(self, case: str, result: Any, inputs: list[Tensor], weights: Named) -> None:
        """Stores the outputs, a gradient, and the product of a Hessian and a vector."""
        outputs = flatten(result)
        self.store(case, "output", numbered(outputs))
        targets = {k: v for k, v in {**numbered(inputs), **weights}.items() if v.requires_grad}
        # The square makes the second derivative pass through the gradient rule of a linear case.
        terms = [(y * (probe(y) + y / 2)).sum() for y in outputs if y.requires_grad]
        if terms:
            first = derivatives(sum(terms), targets)
            self.store(case, "first", first)
            along = sum((g * probe(g)).sum() for g in first.values())
            self.store(case, "second", derivatives(along + 0 * sum(terms), targets))

    def function(self, case: str, function: Callable[..., Any], *draws: Draw) -> None:
        inputs = self.start(case, draws)
        self.differentiate(case, function(*inputs), inputs, {})

    def layer(
        self, case: str, module: nn.Module, *draws: Draw, call: Callable[..., Any] | None = None
    ) -> None:
        """`call` takes the module and the inputs, where calling the module is not enough."""
        inputs = self.start(case, draws)
        self.randomize(case, module)
        result = call(module, *inputs) if call else module(*inputs)
        self.differentiate(case, result, inputs, dict(module.named_parameters()))
        self.store(case, "buffers", dict(module.named_buffers()))
