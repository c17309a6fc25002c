"""Collects what a trace assumes about sizes, each with the line that assumed it.

PyTorch also asks about sizes merely to choose strides, and to take short cuts for a size of 1.
Glia's operations depend on neither. These questions are answered without telling PyTorch's solver,
so all that it concludes follows from the guards that the converted model checks.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

import sympy
import torch

from glia._torch.errors import current_line, module_of

_SOLVER = ("torch", "torch.fx.experimental.sym_node", "torch.fx.experimental.symbolic_shapes")
_SHAPE_RULES = (
    "torch._meta_registrations",
    "torch._prims_common",
    "torch._subclasses",
    "torch._prims",
)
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
        self.found: dict[sympy.Basic, Guard] = {}
        self._evaluate = shape_env.evaluate_sym_node
        self._shape_env = shape_env
        shape_env.evaluate_sym_node = self._answer

    def _answer(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        question = node.expr
        if node.hint is None or not question.free_symbols:
            return self._evaluate(node, *args, **kwargs)
        asker: FrameType = sys._getframe(1)
        entries = []
        while module_of(asker) in _SOLVER and asker.f_back is not None:
            entries.append(asker.f_code.co_name)
            is_method = module_of(asker).endswith("sym_node")
            asker = asker.f_back
        # Only C++ calls the methods of a `SymNode` itself.
        is_from_cpp = is_method
        is_branch = not is_from_cpp and not module_of(asker).startswith("torch.")
        if not node.is_bool():
            condition = sympy.Eq(question, node.hint)
        else:
            condition = question if node.hint else sympy.Not(question)
            if not is_branch and "expect_true" not in entries:
                is_general = is_from_cpp or module_of(asker).startswith(_SHAPE_RULES)
                is_about_layout = asker.f_code.co_name in _LAYOUT_RULES
                if is_about_layout or (is_general and _excludes_special_case(condition)):
                    return sympy.true if node.hint else sympy.false
        before = len(self._shape_env.guards)
        answer = self._evaluate(node, *args, **kwargs)
        if len(self._shape_env.guards) > before:
            where = torch.fx.traceback.get_current_meta().get("stack_trace")
            where = current_line() if is_branch or not where else where
            self.found[self._shape_env.guards[-1].expr] = Guard(condition, where, is_branch)
        return answer

    def all(self) -> list[Guard]:
        """In the order in which they arose, with those that took another way into the solver."""
        conditions = [guard.expr for guard in self._shape_env.guards]
        for checks in self._shape_env.deferred_runtime_asserts.values():
            conditions += [check.expr for check in checks]
        return [self.found.get(each, Guard(each, "", False)) for each in conditions]
