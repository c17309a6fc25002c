"""Modules that hold a list of others."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, overload

import glia
from glia import _native
from glia._dispatch import recorder
from glia.nn._builtin import CLASSES, Builtin
from glia.nn._module import Adapter, Module

Self = TypeVar("Self", bound="ModuleList")


class Lambda(Module):
    """Makes a module of a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def _options(self) -> list[str]:
        return [getattr(self.function, "__name__", repr(self.function))]


class ModuleList(Module):
    """A list of modules, whose changes compiled functions follow."""

    def __init__(self, layers: Iterable[Callable[..., Any]] = ()) -> None:
        self.extend(layers)

    def append(self: Self, layer: Callable[..., Any]) -> Self:
        """Adds a module, or a function as an `nn.Lambda`."""
        names, position = vars(self), len(self)
        while str(position) in names:
            position += 1
        self[str(position)] = layer
        return self

    def extend(self: Self, layers: Iterable[Callable[..., Any]]) -> Self:
        """Appends each of them."""
        for layer in layers:
            self.append(layer)
        return self

    @overload
    def __getitem__(self: Self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: int | str) -> Any: ...
    def __getitem__(self, key: int | str | slice) -> Any:
        layers = self.named_children()
        if not isinstance(key, slice):
            return dict(layers)[key] if isinstance(key, str) else layers[key][1]
        part = type(self).__new__(type(self))
        others = {name: value for name, value in vars(self).items() if name not in dict(layers)}
        vars(part).update(others, **dict(layers[key]))
        part._core.train(self.training)
        return part

    def __setitem__(self, key: int | str, layer: Callable[..., Any]) -> None:
        if not callable(layer) or isinstance(layer, type):
            raise TypeError(f"a layer must be a module or a function, not {layer!r}")
        name = key if isinstance(key, str) else self.named_children()[key][0]
        setattr(self, name, layer if isinstance(layer, Module) else Lambda(layer))

    def __iter__(self) -> Iterator[Module]:
        return iter(self.children())

    def __len__(self) -> int:
        return len(self.children())


class Container(ModuleList):
    """While all its layers are the library's, it is one of the library's containers too."""

    _type: ClassVar[str]

    def __init_subclass__(cls, type: str = "") -> None:
        super().__init_subclass__()
        if type:
            cls._type, CLASSES[type] = type, cls

    def __init__(
        self, *layers: Callable[..., Any] | Mapping[str, Module], **named: Callable[..., Any]
    ) -> None:
        """The layers are named by their positions, unless they come in a dict or by keyword."""
        for layer in (*layers, named):
            if isinstance(layer, Mapping):
                for name, each in layer.items():
                    self[name] = each
            else:
                self.append(layer)

    @classmethod
    def _of(cls, handle: _native.Module, layers: list[tuple[str, Module]]) -> Container:
        container = cls.__new__(cls)
        object.__setattr__(container, "_core", handle)
        vars(container).update(layers)
        return container

    def _handle(self) -> _native.Module:
        core, members = self._core, self._members()
        layers = [(name, m._handle()) for name, m in members if isinstance(m, Module)]
        is_plain = type(self).forward is CLASSES[self._type].forward and "forward" not in vars(self)
        is_native = (
            is_plain
            and all(isinstance(m, Builtin | Container) and "." not in name for name, m in members)
            and all(layer.type != "python" for _, layer in layers)
        )
        if is_native and not self._is_current(layers):
            core = _native.make_container(self._empty_config(), layers, self.training)
        elif not is_native and core.type != "python":
            core = _native.python_module()
            core.train(self.training)
        if core is not self._core:
            signature = self.signature
            object.__setattr__(self, "_core", core.with_signature(signature) if signature else core)
        if is_native:
            return self._core
        adapter = Adapter(self)
        adapter.begins_with_its_layers = is_plain and self._type != "parallel"
        return self._adapted(adapter)

    def _is_current(self, layers: list[tuple[str, _native.Module]]) -> bool:
        held, own = ([(name, m.id) for name, m in each] for each in (self._core.children(), layers))
        return self._core.type == self._type and held == own

    def _empty_config(self) -> dict[str, Any]:
        return {"type": self._type, "layers": []}

    def _in_turn(self, inputs: tuple[Any, ...]) -> Any:
        for layer in self:
            inputs = _several(layer(*inputs))
        return _packed(inputs)


class Sequential(Container, type="sequential"):
    """Each layer gets all outputs of the one before."""

    def forward(self, *inputs: Any) -> Any:
        return self._in_turn(inputs)


class Residual(Container, type="residual"):
    """`x + scale * f(x)`, where `f` is its layers in turn. Without any, `a + scale * b`."""

    def __init__(
        self, *layers: Callable[..., Any], scale: float = 1, **named: Callable[..., Any]
    ) -> None:
        super().__init__(*layers, **named)
        self._scale = float(scale)

    @property
    def scale(self) -> float:
        """The factor of the second term."""
        return self._scale

    def forward(self, *inputs: Any) -> Any:
        a, b = (inputs[0], self._in_turn(inputs)) if len(self) else inputs
        if a._shape != b._shape:
            raise _native.Error(f"the shapes to be added differ: {a._shape} and {b._shape}")
        return a + (b if self.scale == 1 else self.scale * b)

    @classmethod
    def _of(cls, handle: _native.Module, layers: list[tuple[str, Module]]) -> Container:
        residual = super()._of(handle, layers)
        residual._scale = handle.config()["scale"]
        return residual

    def _empty_config(self) -> dict[str, Any]:
        return {"type": self._type, "scale": self.scale}

    def _options(self) -> list[str]:
        return [] if self.scale == 1 else [f"scale={self.scale}"]


class Recompute(Container, type="recompute"):
    """As `Sequential`, but the backward pass runs it again in place of keeping its values."""

    def forward(self, *inputs: Any) -> Any:
        if recorder.get() is not None:
            return self._in_turn(inputs)
        return glia.recompute(lambda *values: self._in_turn(values))(*inputs)


class Branches(Container, type="branches"):
    """Every layer gets all inputs. It gives all their outputs."""

    def forward(self, *inputs: Any) -> Any:
        return _packed(tuple(y for layer in self for y in _several(layer(*inputs))))


class Parallel(Container, type="parallel"):
    """Each layer gets the input of its own position. It gives all their outputs."""

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) != len(self):
            raise _native.Error(f"it has {len(self)} branches, and got {len(inputs)} inputs")
        pairs = zip(self, inputs, strict=True)
        return _packed(tuple(y for layer, x in pairs for y in _several(layer(x))))


def mlp(widths: Iterable[int], activation: Callable[..., Any]) -> Sequential:
    """Linear layers between these widths, with a copy of the activation between each two."""
    sizes = list(widths)
    if len(sizes) < 2:
        raise ValueError(f"an mlp needs two widths or more, not {sizes}")
    model = Sequential(glia.nn.Linear(sizes[0], sizes[1]))
    for before, after in itertools.pairwise(sizes[1:]):
        model.append(activation.clone() if isinstance(activation, Module) else activation)
        model.append(glia.nn.Linear(before, after))
    return model


def _several(result: Any) -> tuple[Any, ...]:
    return result if type(result) is tuple else (result,)


def _packed(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values
