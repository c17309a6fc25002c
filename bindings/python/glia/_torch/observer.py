"""Watches PyTorch's functions during a trace, for what an exported graph does not show."""

from __future__ import annotations

import inspect
import traceback
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils._pytree import tree_leaves, tree_map_only

from glia._torch import placeholders
from glia._torch.equivalents import equivalents
from glia._torch.errors import Problem, current_line, refusal
from glia._torch.guards import hidden_branches

BRANCH_ON_DATA = (
    "a branch on a tensor's values",
    "Python cannot read them in a graph; use tensor operations, torch.where or torch.cond",
)
_DETACH = (Tensor.detach, torch.detach, Tensor.data.__get__)
_DETACH_IN_PLACE = (Tensor.detach_, torch.detach_)
_FLAGS = (Tensor.requires_grad_, Tensor.requires_grad.__set__, *_DETACH_IN_PLACE)
_QUERIES = {
    *(Tensor.dim, Tensor.is_floating_point, Tensor.numel, Tensor.size),
    *(
        getattr(Tensor, name).__get__
        for name in ("device", "dtype", "ndim", "requires_grad", "shape")
    ),
}
_HOOKS = (Tensor.register_hook, Tensor.register_post_accumulate_grad_hook)
_REFUSED = {
    **dict.fromkeys(_HOOKS, ("a hook on a gradient", "its Python code would not run")),
    Tensor.backward: ("backward() inside forward", "use torch.autograd.grad"),
    torch.autograd.backward: ("backward() inside forward", "use torch.autograd.grad"),
    Tensor.data.__set__: ("an assignment to .data", "use copy_ on a buffer"),
}


def _storage(x: Tensor) -> int:
    return int(x.untyped_storage()._cdata)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class Observer(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, problems: list[Problem], stand_ins: Mapping[int, Tensor]) -> None:
        """`stand_ins` has the trace's tensor for the `id` of each real parameter and buffer.

        A closure or a plain list reaches the real one, without going through its module.
        """
        super().__init__()
        self._stand_ins = dict(stand_ins)
        #: The tensors whose stand-ins lack their history, and whether that is for good.
        self._cut: dict[int, tuple[Tensor, bool]] = {}
        self.problems = problems
        #: The tensors that have been arguments, by their `id`.
        self.used: dict[int, Tensor] = {}
        #: The lines whose results depend on how a tensor lies in memory.
        self.strided_lines: list[str] = []
        self._branches: Counter[str] = Counter()
        #: The memory that a tensor with history shares with a detached one.
        self._shared: set[int] = set()
        #: The line at which such memory was changed through the detached one.
        self._changed: dict[int, str] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling() or function in _QUERIES:
            return function(*args, **kwargs)
        line = current_line()
        torch.fx.traceback.set_stack_trace([line])
        if function in _FLAGS and self._set_flag(function, *args, **kwargs):
            return args[0]
        tensors = _tensors((args, kwargs))
        if any(id(x) in self._stand_ins for x in tensors):
            args, kwargs = tree_map_only(Tensor, self.stand_in, (args, kwargs))
            tensors = _tensors((args, kwargs))
        self.used.update((id(x), x) for x in tensors)
        self.check_unchanged(tensors)
        if function in _REFUSED:
            self.problems.append(Problem(*_REFUSED[function], line))
            return None
        if function in _DETACH:
            return self._detach(tensors[0])
        if function is torch.autograd.grad:
            return self._grad(*args, **kwargs)
        if function is Tensor.__bool__:
            return self._truth(args[0], line)
        if "as_strided" in getattr(function, "__name__", ""):
            self.strided_lines.append(line)
        if function in hidden_branches:
            hidden_branches[function](*args, **kwargs)
        if function in placeholders.recurrences and isinstance(args[3], bool):
            function = placeholders.recurrences[function]
        function = equivalents.get(function, function)
        if torch.is_grad_enabled() or function in _FLAGS:
            return self._call(function, args, kwargs, line)
        args, kwargs = tree_map_only(Tensor, self._without_history, (args, kwargs))
        result = self._call(function, args, kwargs, line)
        # A function that has nothing to do gives its argument back, and that keeps its history.
        return tensors[0] if tensors and result is _tensors((args, kwargs))[0] else result

    def stand_in(self, x: Tensor) -> Tensor:
        return self.stand_in(self._stand_ins[id(x)]) if id(x) in self._stand_ins else x

    def check_unchanged(self, tensors: Iterable[Tensor]) -> None:
        for x in tensors if self._changed else ():
            if x.requires_grad and _storage(x) in self._changed:
                what = "an in-place change under no_grad, or through detach() or .data"
                why = "PyTorch's gradients ignore it, which Glia's cannot; change a copy instead"
                self.problems.append(Problem(what, why, self._changed[_storage(x)]))

    def check_history(self, results: Iterable[Tensor]) -> None:
        """Refuses the hand-written derivatives through which the results' gradients would pass."""
        pending, seen = [x.grad_fn for x in results], {None}
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            kind: Any = getattr(node, "_forward_cls", None)
            if kind is not None and not kind.__module__.startswith("torch._higher_order_ops"):
                code = inspect.unwrap(kind.backward).__code__
                why = "write `.apply(...)` in forward, and give it an undecorated backward"
                where = f"{code.co_filename}:{code.co_firstlineno}"
                self.problems.append(Problem(f"the autograd.Function {kind.__name__}", why, where))

    def _call(self, function: Any, args: Any, kwargs: Any, line: str) -> Any:
        candidates = _tensors((args, kwargs)) if self._shared else []
        aliases = [x for x in candidates if not x.requires_grad and _storage(x) in self._shared]
        versions = [(x, x._version) for x in aliases if not x.is_inference()]
        result = function(*args, **kwargs)
        self._changed.update((_storage(x), line) for x, old in versions if x._version != old)
        return result

    def _set_flag(self, function: Any, x: Tensor, requires_grad: bool = True) -> bool:
        """Whether it has cut the tensor's history or restored it, which a graph would not show."""
        is_final = function in _DETACH_IN_PLACE
        if (is_final or not requires_grad) and (x := self.stand_in(x)).requires_grad:
            self._stand_ins[id(x)], self._cut[id(x)] = x.detach(), (x, is_final)
            return True
        if requires_grad and not is_final and not self._cut.get(id(x), (x, True))[1]:
            del self._stand_ins[id(x)], self._cut[id(x)]
            return True
        return False

    def _detach(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            self._shared.add(_storage(x))
        return x.detach()

    def _without_history(self, x: Tensor) -> Tensor:
        return self._detach(x) if x.requires_grad else x

    def _grad(
        self, ys: Any, xs: Any, *, grad_outputs: Any, create_graph: bool, **options: Any
    ) -> Any:
        if torch._C._are_functorch_transforms_active():
            raise refusal("a gradient of torch.func", "use torch.autograd.grad", current_line())
        if options.get("is_grads_batched") or any(x.is_complex() for x in (*ys, *xs)):
            why = "batched and complex gradients are not converted"
            self.problems.append(Problem("torch.autograd.grad", why, current_line()))
        self.check_history(ys)
        given = [grad_outputs] if isinstance(grad_outputs, Tensor) else grad_outputs
        pairs = zip(ys, given or [None] * len(ys), strict=True)
        cotangents = [torch.ones_like(y) if each is None else each for y, each in pairs]
        gradients = placeholders.vjp(list(ys), list(xs), cotangents)
        return tuple(each if create_graph else each.detach() for each in gradients)

    def _truth(self, x: Tensor, line: str) -> bool:
        # A transformer asks this only for a faster kernel, and otherwise uses the mask as it is.
        frames = traceback.walk_stack(inspect.currentframe())
        if any(frame.f_code.co_name == "_detect_is_causal_mask" for frame, _ in frames):
            return False
        try:
            return bool(x)
        except GuardOnDataDependentSymNode:
            self.problems.append(Problem(*BRANCH_ON_DATA, line))
        # The trace goes on, to find the other problems too. Either answer may end a loop.
        self._branches[line] += 1
        return self._branches[line] % 2 == 1
