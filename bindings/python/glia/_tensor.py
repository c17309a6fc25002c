"""Tensors, and the cells that hold them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

import glia  # The methods call functions that are themselves built on these classes.
from glia import _native
from glia._dispatch import apply, readable, recorder
from glia._dtypes import BY_NAME, FLOATING, INTEGERS, PARTS, DType, DTypeLike, as_dtype
from glia._sizes import Size

if TYPE_CHECKING:
    from glia._indexing import Updater

TensorLike: TypeAlias = "Tensor | np.ndarray[Any, Any] | np.generic | float | Size | Sequence[Any]"
Integer: TypeAlias = "int | Size"
Number: TypeAlias = "float | Size"
Shape: TypeAlias = "Integer | Sequence[Integer]"
Axes: TypeAlias = "int | Sequence[int]"

_PLAIN_OPERANDS = (float, int, _native.Value, Size, complex, np.ndarray, np.generic, list, tuple)


def _operator(name: str, *, reflected: bool = False) -> Callable[[Any, TensorLike], Tensor]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _PLAIN_OPERANDS) and not isinstance(other, glia.ComplexTensor):
            return NotImplemented
        function = getattr(glia, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _reduction(name: str) -> Callable[..., Tensor]:
    def method(
        self: Tensor, axes: Axes | None = None, keep_dims: bool = False, **spelled: Any
    ) -> Any:
        return getattr(glia, name)(self, axes, keep_dims, **spelled)

    method.__name__, method.__doc__ = name, f"See `glia.{name}`."
    return method


def _operators(name: str) -> tuple[Callable[[Any, TensorLike], Tensor], ...]:
    return _operator(name), _operator(name, reflected=True)


class Tensor(_native.Value):
    """An array of any rank. It is a value: nothing changes it once it is made."""

    __slots__ = ()

    def __init__(
        self, data: TensorLike, dtype: DTypeLike | None = None, device: str | None = None
    ) -> None:
        super().__init__(_real_tensor(data, dtype, device), "tensor")

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        active = recorder.get()
        shape: tuple[Any, ...] = self._shape if active is None else active.shape_of(self)
        return shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return BY_NAME[self._dtype]

    @property
    def device(self) -> str:
        """Where its operations run: "cpu", "cuda:0" and so on."""
        return self._device

    @property
    def T(self) -> Tensor:
        """The tensor with its axes in reverse order."""
        return glia.permute(self, range(self.ndim - 1, -1, -1))

    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes swapped."""
        return glia.transpose(self)

    @property
    def real(self) -> Tensor:
        """The tensor itself, so that code can take real and complex tensors alike."""
        return self

    @property
    def imag(self) -> Tensor:
        """Zeros, so that code can take real and complex tensors alike."""
        return glia.zeros_like(self)

    @property
    def at(self) -> Updater:
        """Gives changed copies: `x.at[i].set(v)` and `x.at[i].add(v)`."""
        return glia._indexing.Updater(self)

    def to(self, target: DTypeLike) -> Tensor:
        """The same values with another dtype, or on another device such as "cuda"."""
        if isinstance(target, str) and target.startswith(("cpu", "cuda")):
            result: Tensor = apply("to_device", self, target)
        elif (dtype := as_dtype(target)) in PARTS:
            result = tensor(self, dtype)
        else:
            result = apply("to_dtype", self, dtype)
        return result

    def item(self) -> Any:
        """The only element, as a Python number."""
        if math.prod(self._shape) != 1:
            raise ValueError(f"a tensor of shape {self._shape} is not one number")
        return _native.item(readable(self))

    def numpy(self) -> np.ndarray[Any, Any]:
        """The elements as a read-only array without history. bfloat16 comes as float32."""
        values = self.to("float32") if self._dtype == "bfloat16" else self
        return np.asarray(_native.lend_array(readable(values), "cpu", False))

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.numpy().tolist()

    def detach(self) -> Tensor:
        """See `glia.detach`."""
        result: Tensor = glia.detach(self)
        return result

    def reshape(self, *shape: Shape) -> Tensor:
        """See `glia.reshape`. The sizes may be given one by one."""
        return glia.reshape(self, _unpacked(shape))

    def permute(self, *order: Axes) -> Tensor:
        """See `glia.permute`. The axes may be given one by one."""
        return glia.permute(self, _unpacked(order))

    def transpose(self, a: int = -2, b: int = -1) -> Tensor:
        """See `glia.transpose`."""
        return glia.transpose(self, a, b)

    def flatten(self, first: int = 0, last: int = -1) -> Tensor:
        """See `glia.flatten`."""
        return glia.flatten(self, first, last)

    def squeeze(self, axis: int | None = None) -> Tensor:
        """See `glia.squeeze`."""
        return glia.squeeze(self, axis)

    def unsqueeze(self, axis: int) -> Tensor:
        """See `glia.unsqueeze`."""
        return glia.unsqueeze(self, axis)

    sum, mean, prod, min, max = map(_reduction, ("sum", "mean", "prod", "min", "max"))
    argmin, argmax, any, all = map(_reduction, ("argmin", "argmax", "any", "all"))
    astype = to

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return glia.negative(self)

    def __pos__(self) -> Tensor:
        return tensor(self)

    def __abs__(self) -> Tensor:
        return glia.abs(self)

    def __invert__(self) -> Tensor:
        return glia.bitwise_not(self)

    def __getitem__(self, key: Any) -> Tensor:
        return glia._indexing.take(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a tensor cannot be changed in place: write `x = x.at[i].set(v)`, "
            "or for a parameter or a buffer `x.assign(x.at[i].set(v))`"
        )

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor of rank 0 has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return iter(glia.unbind(self) if len(self) else ())

    def __contains__(self, value: TensorLike) -> bool:
        return bool(glia.any(glia.equal(self, value)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim or self._dtype not in INTEGERS:
            raise TypeError(f"a tensor of {self._dtype} and shape {self._shape} is not an integer")
        return int(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __repr__(self) -> str:
        return glia._interchange.describe(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False and (self._dtype == "bfloat16" or self._device != "cpu"):
            raise ValueError("NumPy cannot read this tensor without a copy")
        return np.array(self.numpy()) if copy else self.numpy()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return glia._numpy_functions.call(function, inputs, options)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return glia._numpy_functions.call(function, inputs, options)

    @property
    def _data(self) -> Any:
        """The operators of NumPy's masked arrays read this, and ignore the two hooks above."""
        return glia._numpy_functions.call(np.ma.getdata, (self,), {})

    def __dlpack__(self, **request: Any) -> Any:
        return glia._interchange.to_dlpack(self, **request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return glia._interchange.dlpack_device(self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.numpy(), self._dtype, self._device)

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: dict[Any, Any]) -> Tensor:
        # Only borrowed memory can change, and a copy of that would lose the history.
        keeps = _native.is_tracing() or glia.has_history(self)
        return self if keeps else Tensor(self.numpy(), self._dtype, self._device)


class Cell(Tensor):
    """A place that holds a tensor. In an operation it stands for its present value."""

    __slots__ = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("a cell is either a Parameter or a Buffer")

    @property
    def id(self) -> int:
        """Equal for objects that name the same cell, and for no others."""
        return self._cell_id

    @property
    def value(self) -> Tensor:
        """What the cell holds now. Later assignments do not change the result."""
        return tensor(self)

    def assign(self, value: TensorLike) -> None:
        """Stores values of the cell's shape, in the cell's dtype and without their history."""
        apply("assign", self, glia._promotion.stored_as(value, self))

    def reset(self, value: TensorLike) -> None:
        """Stores a tensor of any shape, dtype or device. Not allowed in a compiled function."""
        _native.reset(self, _real_tensor(value, None, None))

    def _refuse_update(self, other: Any) -> NoReturn:
        raise TypeError(
            f"an operator such as `-=` would replace the {type(self).__name__} by a plain tensor: "
            "write `x.assign(x - y)` to change it, or `z = x - y` to leave it"
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _refuse_update
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = _refuse_update

    def __copy__(self) -> Cell:
        rebuild, arguments = self.__reduce__()
        result: Cell = rebuild(*arguments)
        return result

    def __deepcopy__(self, memo: dict[Any, Any]) -> Cell:
        result: Cell = memo.setdefault((Cell, self.id), self.__copy__())
        return result


class Buffer(Cell):
    """State that is not trained: running statistics, a step count, a learning rate."""

    __slots__ = ()

    def __init__(
        self, data: TensorLike, dtype: DTypeLike | None = None, device: str | None = None
    ) -> None:
        _native.Value.__init__(self, _real_tensor(data, dtype, device), "buffer")


class Parameter(Cell):
    """Floating-point state that `grad` differentiates by, unless it is frozen."""

    __slots__ = ()

    def __init__(
        self,
        data: TensorLike,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        trainable: bool = True,
    ) -> None:
        initial = _real_tensor(data, dtype, device)
        if initial._dtype not in FLOATING:
            raise TypeError(f"a Parameter cannot hold {initial._dtype}; a Buffer can")
        _native.Value.__init__(self, initial, "parameter")
        self.trainable = trainable

    @property
    def trainable(self) -> bool:
        """Set it to False to freeze the parameter."""
        return _native.trainable(self)

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        _native.set_trainable(self, bool(trainable))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.numpy(), self._dtype, self._device, self.trainable)


def tensor(data: Any, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """Copies an array, nested lists or a number.

    An array keeps its dtype, and Python's floats give float32. Complex numbers give a
    `ComplexTensor`.
    """
    result: Tensor = glia._interchange.convert(data, None if dtype is None else as_dtype(dtype))
    return result if device is None else result.to(device)


def _real_tensor(data: TensorLike, dtype: DTypeLike | None, device: str | None) -> Tensor:
    result = tensor(data, dtype, device)
    if not isinstance(result, Tensor):
        raise TypeError("complex numbers need a ComplexTensor, whose two parts may be cells")
    return result


def _unpacked(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


_native.set_classes(Tensor, Parameter, Buffer)
