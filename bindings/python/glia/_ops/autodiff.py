"""Derivatives. Where a function takes a tree, that is any nest of lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, ValuesView
from typing import Any, TypeVar, cast

from glia import _native
from glia._dispatch import apply
from glia._dtypes import FLOATING
from glia._promotion import as_tensor, operation, stored_as
from glia._tensor import Tensor
from glia._trees import Structure, flatten, unflatten

__all__ = [
    "detach", "full_hessian", "full_jacobian", "grad", "has_history", "hessian", "jacobian", "jvp",
    "laplacian", "vjp", "watch",
]  # fmt: skip

_Tree = TypeVar("_Tree")


class Gradients(list[Tensor]):
    """Gradients that know their targets, so that no optimizer takes them for other parameters."""

    def __init__(self, gradients: Iterable[Tensor], cell_ids: Sequence[int] = ()) -> None:
        super().__init__(gradients)
        self.cell_ids = cell_ids

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _each(name: str, tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return apply(name, tree)
    parts, structure = _tensors_of(name, _numbers_as_tensor(tree))
    # Indices and masks may travel with what is watched.
    return unflatten(structure, [apply(name, x) if x._dtype in FLOATING else x for x in parts])


def _numbers_as_tensor(tree: Any) -> Any:
    """A number or a list of numbers is one tensor, not a tree."""
    return tree if isinstance(tree, dict) or flatten(tree)[0] else as_tensor(tree)


def _tensors_of(name: str, tree: Any) -> tuple[list[Tensor], Structure]:
    parts, structure = flatten(list(tree) if isinstance(tree, Iterator | ValuesView) else tree)
    if not parts and (structure.leaf or structure.children):
        raise TypeError(f"{name}: this {type(tree).__name__} holds no tensors")
    return parts, structure


def watch(x: Any) -> Any:
    """A tensor or a tree, marked so that later operations record how they depend on it."""
    return _each("watch", x)


def detach(x: Any) -> Any:
    """A tensor or a tree without its history: no gradient flows through the result."""
    return _each("detach", x)


def has_history(x: Any) -> bool:
    """Whether `x` is watched, or comes from a watched tensor or a trainable parameter."""
    return any(map(_native.has_history, flatten(x)[0]))


def grad(y: Tensor, x: _Tree) -> _Tree:
    """The gradient of the one-element `y` by a tensor or a tree, in the form of that.

    The result can be differentiated again.
    """
    targets, structure = _tensors_of("grad", x)
    result = unflatten(structure, apply("grad", y, targets))
    if type(result) is list and all(isinstance(each, Tensor) for each in result):
        result = Gradients(result, [target._cell_id for target in targets])
    return cast("_Tree", result)


def _directions(name: str, tree: Any, like: Any) -> list[Tensor]:
    """The tensors of `tree`, which has the form of `like`, in the order of that."""
    if isinstance(like, Tensor):
        return [stored_as(tree, like)]
    if isinstance(like, dict) and isinstance(tree, dict) and tree.keys() == like.keys():
        return [x for key in like for x in _directions(name, tree[key], like[key])]
    if isinstance(like, list | tuple) and isinstance(tree, list | tuple) and len(tree) == len(like):
        return [x for pair in zip(tree, like, strict=True) for x in _directions(name, *pair)]
    (given, structure), (models, expected) = flatten(tree), flatten(like)
    if structure != expected:
        raise ValueError(f"{name}: there must be one direction for each tensor, in the same form")
    return list(map(stored_as, given, models))


def vjp(y: Any, x: _Tree, cotangent: Any) -> _Tree:
    """Reverse mode: the gradient of `sum(y * cotangent)` by `x`, with the cotangent held fixed."""
    targets, structure = _tensors_of("vjp", x)
    results = apply("vjp", _tensors_of("vjp", y)[0], targets, _directions("vjp", cotangent, y))
    result: _Tree = unflatten(structure, results)
    return result


def jvp(y: _Tree, x: Any, tangent: Any) -> _Tree:
    """Forward mode: the change of `y` when `x` moves along `tangent`."""
    outputs, structure = _tensors_of("jvp", y)
    results = apply("jvp", outputs, _tensors_of("jvp", x)[0], _directions("jvp", tangent, x))
    result: _Tree = unflatten(structure, results)
    return result


def jacobian(y: Tensor, x: Tensor) -> Tensor:
    """Each sample's derivatives, as [samples, outputs..., inputs...]."""
    return operation("jacobian", y, x)


def hessian(y: Tensor, x: Tensor) -> Tensor:
    """Each sample's second derivatives, as [samples, outputs..., inputs..., inputs...]."""
    return operation("hessian", y, x)


def laplacian(y: Tensor, x: Tensor) -> Tensor:
    """The sum of each sample's unmixed second derivatives, as [samples, outputs...]."""
    return operation("laplacian", y, x)


def full_jacobian(y: Tensor, x: Tensor) -> Tensor:
    """The derivative of each element of `y` by each of `x`: the axes of `y`, then those of `x`."""
    return operation("full_jacobian", y, x)


def full_hessian(y: Tensor, x: Tensor) -> Tensor:
    """All second derivatives: the axes of `y`, and then those of `x` twice."""
    return operation("full_hessian", y, x)
