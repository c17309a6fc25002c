"""The base class of all modules."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import glia  # The description of a module is built on this class.
from glia import _native, _signature
from glia._captures import note_function, refusing_draws
from glia._dispatch import call_module, recorder
from glia._dtypes import DTypeLike, as_dtype
from glia._interchange import detached
from glia._tensor import Buffer, Cell, Parameter, Tensor, tensor
from glia._trees import flatten
from glia.nn._calls import Call, with_tensors
from glia.nn._members import find, first_names, join
from glia.nn._state import Mismatch, StateDict, Weight

Self = TypeVar("Self", bound="Module")

_ABSENT = object()
#: Stands for the list of a module's members, among the names that traces have read.
_MEMBERS = ""


@dataclasses.dataclass
class _Notes:
    """What a module knows of its use. Its copies with other signatures share this."""

    #: A plan that has read an attribute lasts only while that attribute's flag is set.
    reads: dict[str, _native.Flag] = dataclasses.field(default_factory=dict)
    latest_call: Call | None = None

    def read(self, name: str) -> None:
        if _native.is_tracing():
            self.reads.setdefault(name, _native.Flag(True)).get()

    def change(self, name: str) -> None:
        if not _native.is_tracing() and (flag := self.reads.pop(name, None)) is not None:
            flag.set(False)


class Module:
    """A layer or a whole model. Derive a class from it, and give that a `forward`.

    Its members are the parameters, buffers and modules among its attributes, also those within
    lists, tuples and dicts.
    """

    __slots__ = ("__dict__", "__weakref__", "_core", "_notes")
    #: It holds the mode and the signature, and refers to no Python object.
    _core: _native.Module
    _notes: _Notes

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        replaced = {"__call__", "train", "eval"} & set(vars(cls))
        if replaced and not cls.__module__.startswith("glia."):
            raise TypeError(
                f"{cls.__name__} replaces `{min(replaced)}`, which `glia.train` and `glia.save` "
                "would not call. Compute in `forward`; `freeze()` keeps a batch norm's statistics"
            )

    def __new__(cls: type[Self], *args: Any, **kwargs: Any) -> Self:
        module = object.__new__(cls)
        object.__setattr__(module, "_core", _native.python_module())
        object.__setattr__(module, "_notes", _Notes())
        return module

    def __init__(self) -> None:
        """A subclass need not call this."""

    if TYPE_CHECKING:
        forward: Callable[..., Any]
    else:

        def forward(self, *args, **kwargs):
            """Computes the module's result. Call the module itself, and not this."""
            raise NotImplementedError(f"{type(self).__name__} has no `forward`")

        def __getattribute__(self, name):
            if _native.is_tracing() and name not in _OWN_NAMES:
                self._notes.read(name)
            return object.__getattribute__(self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._core.has_signature:
            return call_library(self._handle(), _signature.in_order(self._core, args, kwargs))
        if kwargs or not all(isinstance(x, Tensor) for x in args):
            args, kwargs = with_tensors((args, kwargs))
        return self._run(args, kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name, _ABSENT)
        if isinstance(old, Cell) and isinstance(value, Tensor) and not isinstance(value, Cell):
            raise TypeError(
                f"'{name}' is a {type(old).__name__}, and a plain tensor in its place would not be "
                f"trained or saved: write `.{name}.assign(value)`"
            )
        added = [member for _, member in find(name, value, Module)]
        if any(each is self for m in added if isinstance(m, Module) for _, each in m._tree()):
            raise _holding_itself(name)
        changes_members = bool(added) or any(find(name, old, Module))
        object.__setattr__(self, name, value)
        is_plain = type(old) is type(value) and isinstance(value, int | float | str)
        if old is not value and not (is_plain and repr(old) == repr(value)):
            self._notes.change(name)
            if changes_members:
                self._notes.change(_MEMBERS)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._notes.change(name)
        self._notes.change(_MEMBERS)

    def register_buffer(self, name: str, value: Any) -> None:
        """The same as to assign `glia.Buffer(value)`."""
        setattr(self, name, value if value is None or isinstance(value, Buffer) else Buffer(value))

    def named_children(self) -> list[tuple[str, Module]]:
        """The modules among its own members."""
        return [(name, member) for name, member in self._members() if isinstance(member, Module)]

    def children(self) -> list[Module]:
        """The same without their names."""
        return [child for _, child in self.named_children()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module under "", and then its descendants under paths such as "layers.0"."""
        return [(path, each) for path, each in self._tree() if isinstance(each, Module)]

    def modules(self) -> list[Module]:
        """This module and its descendants, each once."""
        return list({id(module): module for _, module in self.named_modules()}.values())

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """All parameters, under paths such as "layers.0.weight". A tied one appears once."""
        return first_names(self._cells(), Parameter)

    def parameters(self) -> list[Parameter]:
        """The same without their names."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_buffers(self) -> list[tuple[str, Buffer]]:
        """All buffers, under paths such as "norm.running_mean". A tied one appears once."""
        return first_names(self._cells(), Buffer)

    def buffers(self) -> list[Buffer]:
        """The same without their names."""
        return [buffer for _, buffer in self.named_buffers()]

    def parameter_count(self) -> int:
        """The number of elements in all parameters."""
        return sum(parameter.size for parameter in self.parameters())

    @property
    def training(self) -> bool:
        """A new module is in training mode."""
        return self._core.training

    def train(self: Self, mode: bool = True) -> Self:
        """Sets the mode of this module and its descendants."""
        self._handle().train(bool(mode))
        return self

    def eval(self: Self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def freeze(self: Self, pattern: str = "*") -> Self:
        """Stops training the parameters whose path matches. `*` stands for any text."""
        self._handle().freeze(pattern)
        return self

    def unfreeze(self: Self, pattern: str = "*") -> Self:
        """Undoes `freeze`."""
        self._handle().unfreeze(pattern)
        return self

    def to(self: Self, target: DTypeLike) -> Self:
        """Converts the weights to a dtype, or moves them to a device such as "cuda"."""
        if isinstance(target, str) and target.startswith(("cpu", "cuda")):
            self._handle().to_device(target)
        else:
            self._handle().to_dtype(as_dtype(target).value)
        return self

    def clone(self: Self) -> Self:
        """A copy that shares nothing with this one. Ties within it are kept."""
        return copy.deepcopy(self)

    def state_dict(self) -> dict[str, Any]:
        """The present value of each parameter and buffer, and of a tied one under all its names."""
        state = StateDict((path, Weight.of(cell)) for path, cell in self._cells())
        modules = self.named_modules()
        for path, module in modules:
            module._export_state(state, f"{path}." if path else "")
        state.signatures = {path: found for path, each in modules if (found := each.signature)}
        return state

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Assigns tensors, arrays or PyTorch's tensors by name. If it raises, nothing has changed.

        Unless it is strict, it passes over the names that only one side has, and returns them.
        """
        given = dict(state)
        for path, module in self.named_modules():
            module._import_state(given, f"{path}." if path else "")
        cells = dict(self._cells())
        assigned = {cells[path]._cell_id for path in given if path in cells}
        missing = [path for path, cell in cells.items() if cell._cell_id not in assigned]
        unexpected = [path for path in given if path not in cells]
        if not strict:
            given = {path: given[path] for path in given if path in cells}
            given |= {path: cells[path] for path in missing}
        values = {path: tensor(detached(value)) for path, value in given.items()}
        self._handle().load_state(values, getattr(state, "signatures", {}))
        return Mismatch(missing, unexpected)

    @property
    def signature(self) -> dict[str, Any] | None:
        """A description of the fields that it takes and gives, if it has a signature."""
        return self._core.signature()

    def with_signature(
        self: Self,
        inputs: _signature.Fields,
        outputs: _signature.Fields | None = None,
        *,
        normalize: _signature.Normalization | None = None,
        **options: Any,
    ) -> Self:
        """A copy that shares the members, and takes and gives these fields in their own units.

        Give a whole signature as a dict, or the two sides as names or as `{name: shape}`.
        """
        whole = _signature.expand(inputs, outputs, normalize, options)
        twin = self._with_core(self._handle().with_signature(whole))
        if twin._core.type == "python":
            names = list(inspect.signature(self.forward).parameters)
            _signature.require_order(names, twin.signature, "input")
        return twin

    def without_signature(self: Self) -> Self:
        """The network alone, which shares the members and works on normalised values."""
        return self._with_core(self._handle().without_signature())

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self.named_children()]
        options = self._options() + _signature.summarize(self.signature)
        if not lines:
            return f"{self._title()}({', '.join(options)})"
        body = textwrap.indent("\n".join([", ".join(options), *lines]).lstrip(), "  ")
        return f"{self._title()}(\n{body}\n)"

    def __reduce__(self) -> tuple[Any, ...]:
        call = self._notes.latest_call
        plain_call = call if call is not None and call.structure is None else None
        return _revive, (type(self), self.training, self.signature, plain_call), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def _handle(self) -> _native.Module:
        """This module for the library, with the members that it has now."""
        return self._adapted(Adapter(self))

    def _adapted(self, adapter: Adapter) -> _native.Module:
        members = self._members()
        return self._core.adapted(
            adapter,
            [(name, cell) for name, cell in members if isinstance(cell, Parameter)],
            [(name, cell) for name, cell in members if isinstance(cell, Buffer)],
            [(name, m._handle()) for name, m in members if isinstance(m, Module)],
        )

    def _with_core(self: Self, handle: _native.Module) -> Self:
        twin = object.__new__(type(self))
        core = handle.adapted(None, [], [], []) if handle.type == "python" else handle
        for name, value in ("__dict__", vars(self)), ("_notes", self._notes), ("_core", core):
            object.__setattr__(twin, name, value)
        return twin

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        note_function(self.forward)
        result = self.forward(*args, **kwargs)
        if recorder.get() is None:
            self._notes.latest_call = Call.of(args, kwargs)
        return result

    def _members(self) -> list[tuple[str, Cell | Module]]:
        """Its own parameters, then its buffers, and then its children."""
        self._notes.read(_MEMBERS)
        members = find("", vars(self), Module)
        return sorted(members, key=lambda m: (isinstance(m[1], Module), isinstance(m[1], Buffer)))

    def _tree(
        self, path: str = "", outer: tuple[int, ...] = ()
    ) -> Iterator[tuple[str, Cell | Module]]:
        if id(self) in outer:
            raise _holding_itself(path)
        yield path, self
        for name, member in self._members():
            if isinstance(member, Module):
                yield from member._tree(join(path, name), (*outer, id(self)))
            else:
                yield join(path, name), member

    def _cells(self) -> list[tuple[str, Cell]]:
        return [(path, each) for path, each in self._tree() if isinstance(each, Cell)]

    def _export_state(self, state: dict[str, Any], prefix: str) -> None:
        """Changes this module's entries to the form in which `state_dict` gives them."""

    def _import_state(self, state: dict[str, Any], prefix: str) -> None:
        """Undoes `_export_state`."""

    def _options(self) -> list[str]:
        """What its repr shows before its members."""
        return [
            f"{name}={list(cell._shape)}"
            for name, cell in self._members()
            if isinstance(cell, Cell)
        ]

    def _title(self) -> str:
        return type(self).__name__


#: No trace depends on a change to these.
_OWN_NAMES = frozenset(dir(Module)) - {"forward"}


class Adapter:
    """What the library calls of a module that is written in Python."""

    #: Whether a signature may lay its fields out for the module's first layer.
    begins_with_its_layers = False

    def __init__(
        self, module: Module, description: dict[str, Any] | None = None, call: Call | None = None
    ) -> None:
        """The tensors go to `forward` by position, or into their places in the given call."""
        self._module, self._description, self._call = module, description, call or Call([], None)
        self._call_before = module._notes.latest_call

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        with refusing_draws():
            result = self._module._run(*self._call.arguments(inputs))
        if isinstance(result, dict):
            _signature.require_order(list(result), self._module.signature, "output")
        return flatten(result)[0]

    def describe(self) -> dict[str, Any]:
        """The config. Earlier calls have no part in it, so that a resumed run has the same one."""
        if self._description is not None:
            return self._description
        has_run = self._module._notes.latest_call is not self._call_before
        return glia.nn._description.for_checkpoint(self._module, has_run)


def call_library(handle: _native.Module, inputs: list[Any]) -> Any:
    """The one result of a module of the library's, or a tuple of its several."""
    outputs = call_module(handle, [x if isinstance(x, Tensor) else tensor(x) for x in inputs])
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _revive(
    kind: type[Self], training: bool, signature: dict[str, Any] | None, call: Call | None
) -> Self:
    module = Module.__new__(kind)
    module._notes.latest_call = call
    module._core.train(training)
    return module._with_core(module._core.with_signature(signature)) if signature else module


def _holding_itself(path: str) -> ValueError:
    return ValueError(f"with '{path}' a module holds itself; refer to a parent by a `weakref.ref`")
