"""PyTorch's samples of its operators, as functions from real tensors to real tensors."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal import common_utils, opinfo
from torch.utils import _pytree as trees

Tensors = list[torch.Tensor]
#: Each result and each gradient, by a name for messages.
Results = dict[str, torch.Tensor]


def operators(dtypes: Sequence[str]) -> list[Any]:
    # The samples of random operators would otherwise draw the same numbers in each call.
    # As a function of PyTorch's, this does not count as the source of a refusal.
    database.wrapper_set_seed = types.FunctionType(_call.__code__, vars(database))
    # Each list of samples would search the stack for the test that asks for it.
    common_utils.extract_test_fn = opinfo.core.extract_test_fn = lambda: None
    return [operator for operator in database.op_db if _supported(operator, dtypes)]


def _supported(operator: Any, dtypes: Sequence[str]) -> list[torch.dtype]:
    named = [getattr(torch, name) for name in dtypes]
    return [dtype for dtype in named if dtype in operator.supported_dtypes("cpu")]


def _gram(basis: torch.Tensor) -> torch.Tensor:
    return (basis.mT @ basis).detach()


def _of_eigh(values: torch.Tensor, vectors: torch.Tensor) -> Tensors:
    return [values, vectors.abs(), (vectors * values.unsqueeze(-2)) @ vectors.mT]


def _of_svd(u: torch.Tensor, values: torch.Tensor, v: torch.Tensor) -> Tensors:
    thin_u, thin_v = u[..., : values.size(-1)], v[..., : values.size(-1)]
    whole = (thin_u * values.unsqueeze(-2)) @ thin_v.mT
    return [values, thin_u.abs(), thin_v.abs(), whole, _gram(u), _gram(v)]


def _of_qr(q: torch.Tensor, r: torch.Tensor) -> Tensors:
    return [q[..., : r.size(-1)], r, _gram(q)] if q.dim() > 1 else [q, r]


#: The signs of eigenvectors and singular vectors are free, and so are the vectors that complete a
#: basis. What is compared in their place determines the rest.
_UNIQUE_FORMS: dict[str, Callable[..., Tensors]] = {
    "linalg.eigh": _of_eigh,
    "linalg.qr": _of_qr,
    "linalg.svd": lambda u, values, vh: _of_svd(u, values, vh.mT),
    "svd": _of_svd,
    "svd_lowrank": _of_svd,
    "pca_lowrank": _of_svd,
}


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def cotangent(place: int, like: Any) -> torch.Tensor:
    """Random numbers that every dtype holds exactly."""
    generator = torch.Generator().manual_seed(place)
    return torch.randn(tuple(like.shape), generator=generator).bfloat16()


@dataclasses.dataclass(eq=False)
class Sample:
    operator: Any
    label: str
    structure: Any
    #: The arguments, of which the tensors are examples of `inputs`.
    leaves: list[Any]
    inputs: Tensors
    #: Inputs that the operator changes. It gets copies, which count among its results.
    changed: frozenset[int] = frozenset()
    is_random: bool = False
    #: Why PyTorch itself cannot run it on the CPU.
    failure: str | None = None

    def __call__(self, inputs: Sequence[torch.Tensor], call: Callable[..., Any] = _call) -> Tensors:
        inputs = [x.clone() if place in self.changed else x for place, x in enumerate(inputs)]
        rest = iter(inputs)
        leaves = [_restored(next(rest), x) if torch.is_tensor(x) else x for x in self.leaves]
        first, args, kwargs = trees.tree_unflatten(leaves, self.structure)
        results = trees.tree_leaves(call(self.operator.op, first, *args, **kwargs))
        if self.operator.name in _UNIQUE_FORMS:
            results = _UNIQUE_FORMS[self.operator.name](*results)
        results += [inputs[place] for place in sorted(self.changed)]
        return [
            _real(x if torch.is_tensor(x) else torch.tensor(x)) for x in results if x is not None
        ]

    def with_inputs(self, inputs: Tensors) -> Sample:
        pairs = zip(inputs, self.inputs, strict=True)
        inputs = [new.detach().requires_grad_(old.requires_grad) for new, old in pairs]
        return dataclasses.replace(self, inputs=inputs)

    def in_pytorch(self) -> Results:
        """There are gradients unless PyTorch has no rule for them."""
        outputs = self(self.inputs)
        results = {f"result {place}": y.detach() for place, y in enumerate(outputs)}
        watched = {f"gradient {i}": x for i, x in enumerate(self.inputs) if x.requires_grad}
        places = [place for place, y in enumerate(outputs) if y.requires_grad]
        if not (watched and places):
            return results | {name: torch.zeros_like(x) for name, x in watched.items()}
        try:
            gradients = torch.autograd.grad(
                [outputs[place] for place in places],
                list(watched.values()),
                [cotangent(place, outputs[place]).to(outputs[place].dtype) for place in places],
                materialize_grads=True,
            )
        except RuntimeError:
            return results
        return results | dict(zip(watched, gradients, strict=True))

    @functools.cached_property
    def expected(self) -> Results:
        return self.in_pytorch()

    def exact(self, name: str) -> torch.Tensor | None:
        """A result or a gradient from inputs in float64, if they have less."""
        if any(x.dtype == torch.float32 for x in self.inputs):
            wide = [x.double() if x.is_floating_point() else x for x in self.inputs]
            with contextlib.suppress(RuntimeError):
                return self.with_inputs(wide).in_pytorch().get(name)
        return None


def _real(x: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def _restored(x: torch.Tensor, example: torch.Tensor) -> torch.Tensor:
    return torch.view_as_complex(x) if example.is_complex() else x


def _own_copy(x: torch.Tensor) -> torch.Tensor:
    """It keeps the strides and the offset."""
    return copy.deepcopy(_real(x.detach())) if x.layout == torch.strided else x.detach().clone()


def _changed_by(sample: Sample) -> frozenset[int]:
    inputs = [_own_copy(x) for x in sample.inputs]
    versions = [x._version for x in inputs]
    sample(inputs)
    return frozenset(
        place
        for place, (old, new) in enumerate(zip(sample.inputs, inputs, strict=True))
        if new._version != versions[place]
        or (new.layout == torch.strided and not torch.allclose(old, new, 0, 0, equal_nan=True))
    )


def samples_of(operator: Any, dtypes: Sequence[str], limit: int | None) -> Iterator[Sample]:
    for dtype in _supported(operator, dtypes):
        torch.manual_seed(0)
        differentiable = dtype in operator.supported_backward_dtypes("cpu")
        given = list(operator.sample_inputs("cpu", dtype, requires_grad=differentiable))
        count = min(limit or len(given), len(given))
        for number in (i * len(given) // count for i in range(count)):
            arguments = given[number].input, given[number].args, given[number].kwargs
            leaves, structure = trees.tree_flatten(
                arguments, is_leaf=lambda x: isinstance(x, torch.Size)
            )
            shown = trees.tree_map_only(torch.Tensor, lambda x: f"<{list(x.shape)}>", arguments)
            label = f"{str(dtype).removeprefix('torch.')} #{number} {shown}".replace("'", "")
            tensors = (x for x in leaves if torch.is_tensor(x))
            inputs = [_own_copy(x).requires_grad_(x.requires_grad) for x in tensors]
            sample, state = (
                Sample(operator, label, structure, leaves, inputs),
                torch.get_rng_state(),
            )
            try:
                sample.changed = _changed_by(sample)
            except (RuntimeError, AssertionError) as error:
                sample.failure = str(error)
            sample.is_random = not torch.equal(state, torch.get_rng_state())
            yield sample


class Together(torch.nn.Module):  # type: ignore[misc]
    """Several samples as one model, since each export has a great fixed cost."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        super().__init__()
        self.samples = samples

    def forward(self, *inputs: torch.Tensor) -> list[Tensors]:
        rest, results = iter(inputs), []
        for place, sample in enumerate(self.samples):
            # A refusal names a source line, so each sample is called from a file of its own.
            call = types.FunctionType(_call.__code__.replace(co_filename=f"<{place}>"), globals())
            results.append(sample([next(rest) for _ in sample.inputs], call))
        return results

    @staticmethod
    def is_line_of(place: int, line: str) -> bool:
        return line.startswith(f"<{place}>")
