"""Collects what a trace assumes about sizes, each with the line that assumed it.

PyTorch also asks about sizes merely to choose strides, and to take short cuts for a size of 1.
Glia's operations depend on neither. These questions are answered without telling PyTorch's solver,
so all that it concludes follows from the guards that the converted model checks.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.utils._pytree import tree_leaves

from glia._torch.errors import current_line, module_of

_SOLVER = ("torch", "torch.fx.experimental.sym_node", "torch.fx.experimental.symbolic_shapes")
_SHAPE_RULES = (
    "torch._meta_registrations",
    "torch._subclasses",
    "torch._prims",
)
#: These read sizes only to choose the order of a contraction's products.
_PLANNERS = ("opt_einsum",)
_LAYOUT_RULES = {
    "_collapse_view_helper",
    "_compute_stride",
    "_reshape_view_helper",
    "check_contiguous_sizes_strides",
    "compute_elementwise_output_logical_to_physical_perm",
    "conv",
    "is_contiguous",
    "meta_copy_",
    "should_fold",
    "should_swap",
}


@dataclass(frozen=True)
class Guard:
    condition: sympy.Basic
    where: str
    #: Whether the model's own code asked, rather than an operator.
    is_branch: bool


def _excludes_special_case(condition: sympy.Basic) -> bool:
    if isinstance(condition, sympy.And | sympy.Or):
        return all(map(_excludes_special_case, condition.args))
    if not isinstance(condition, sympy.Rel):
        return False
    condition = condition.reversed if condition.lhs.is_number else condition
    return condition.rel_op == "!=" or (condition.rel_op, condition.rhs) in ((">", 1), (">=", 2))


class Guards:
    """Stands between a `ShapeEnv` and those who ask it about sizes."""

    def __init__(self, shape_env: Any) -> None:
        self._found: dict[sympy.Basic, Guard] = {}
        self._evaluate = shape_env.evaluate_sym_node
        self._shape_env = shape_env
        shape_env.evaluate_sym_node = self._answer

    def _answer(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        if node.hint is None or not node.expr.free_symbols:
            return self._evaluate(node, *args, **kwargs)
        asker, solver = sys._getframe(1), []
        while module_of(asker) in _SOLVER and asker.f_back is not None:
            solver.append(asker)
            asker = asker.f_back
        module, function = module_of(asker), asker.f_code.co_name
        # Only C++ calls the methods of a `SymNode` itself.
        is_from_cpp = bool(solver) and module_of(solver[-1]).endswith("sym_node")
        is_branch = not is_from_cpp and not module.startswith("torch.")
        is_check = any(frame.f_code.co_name == "expect_true" for frame in solver)

        if module.startswith(_PLANNERS):
            return sympy.sympify(node.hint)
        if node.is_bool() and not is_branch and not is_check:
            condition = node.expr if node.hint else sympy.Not(node.expr)
            is_general = is_from_cpp or module.startswith(_SHAPE_RULES)
            if function in _LAYOUT_RULES or (is_general and _excludes_special_case(condition)):
                return sympy.sympify(node.hint)

        before = len(self._shape_env.guards)
        answer = self._evaluate(node, *args, **kwargs)
        for guard in self._shape_env.guards[before:]:
            operators_line = torch.fx.traceback.get_current_meta().get("stack_trace")
            where = current_line() if is_branch or not operators_line else operators_line
            self._found[guard.expr] = Guard(guard.expr, where, is_branch)
        return answer

    def all(self) -> list[Guard]:
        """In the order in which they arose, with those that took another way into the solver."""
        conditions = [guard.expr for guard in self._shape_env.guards]
        for checks in self._shape_env.deferred_runtime_asserts.values():
            conditions += [check.expr for check in checks]
        return [self._found.get(each, Guard(each, "", False)) for each in conditions]


def _squeeze(input: torch.Tensor, dim: Any = None, *others: int, axis: Any = None) -> None:
    dim = axis if dim is None else dim
    axes = range(input.dim()) if dim is None else [*tree_leaves(dim), *others]
    for each in axes if input.dim() else ():
        bool(input.shape[each] == 1)


def _cross(input: torch.Tensor, other: torch.Tensor, dim: int | None = None, **_: Any) -> None:
    any(size == 3 for size in (input.shape if dim is None else ()))


def _solve(A: torch.Tensor, B: torch.Tensor, **_: Any) -> None:
    bool(B.dim() == A.dim() - 1 and tuple(B.shape) == tuple(A.shape[:-1]))


def _index(x: torch.Tensor, key: Any, value: Any = None) -> None:
    """PyTorch gives up on a slice unless it knows from which end each bound counts."""
    for each in key if isinstance(key, tuple | list) else [key]:
        for bound in (each.start, each.stop) if isinstance(each, slice) else [each]:
            if isinstance(bound, torch.SymInt) and bound.node.hint is not None:
                bool(bound >= 0)


#: The functions whose meaning depends on a size, each with one that asks what they ask in secret.
hidden_branches: dict[Any, Any] = {
    **dict.fromkeys((torch.squeeze, torch.Tensor.squeeze, torch.Tensor.squeeze_), _squeeze),
    **dict.fromkeys((torch.Tensor.__getitem__, torch.Tensor.__setitem__), _index),
    **dict.fromkeys((torch.cross, torch.Tensor.cross), _cross),
    **dict.fromkeys((torch.linalg.solve, torch.linalg.solve_ex), _solve),
}


@contextmanager
def dynamic_len(module: torch.nn.Module) -> Iterator[None]:
    """Lets the code of the module's classes keep `len(x)` dynamic, which Python's `len` cannot."""
    names = {type(layer).__module__ for layer in module.modules()}
    files = [sys.modules[name] for name in names & sys.modules.keys()]
    files = [
        each
        for each in files
        if not hasattr(each, "len") and not each.__name__.startswith("torch.")
    ]
    for file in files:
        vars(file)["len"] = lambda x: x.__len__() if isinstance(x, torch.Tensor) else len(x)
    try:
        yield
    finally:
        for file in files:
            del vars(file)["len"]
