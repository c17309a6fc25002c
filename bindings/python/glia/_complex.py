"""Complex numbers, as pairs of real tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import glia
from glia import _native
from glia._dtypes import PARTS, DType, DTypeLike, as_dtype
from glia._tensor import Tensor, TensorLike


def _shared(names: str) -> list[Any]:
    """Members of `Tensor` that only call functions which take complex tensors too."""
    return [vars(Tensor)[name] for name in names.split()]


class ComplexTensor:
    """Complex numbers, as two tensors of one shape in float32 or float64."""

    __slots__ = ("imag", "real")
    real: Tensor
    imag: Tensor

    def __init__(self, real: TensorLike, imag: TensorLike) -> None:
        a, b = glia._promotion.tensors(real, imag, least="float32")
        if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
            raise TypeError("the parts of a ComplexTensor must be real numbers")
        if a._dtype == "bfloat16":
            a, b = a.to("float32"), b.to("float32")
        if a._shape != b._shape:
            # Taking 0 away broadcasts, and keeps the sign of a zero.
            a, b = a - glia.zeros_like(b), b - glia.zeros_like(a)
        self.real, self.imag = a, b

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self.real.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.real.ndim

    @property
    def dtype(self) -> DType:
        """complex64 or complex128."""
        return DType.complex128 if self.real._dtype == "float64" else DType.complex64

    @property
    def device(self) -> str:
        """Where its operations run."""
        return self.real.device

    def map(self, function: Callable[[Tensor], Tensor]) -> ComplexTensor:
        """`function` of each part: for moving or selecting entries, or any real linear map."""
        return ComplexTensor(function(self.real), function(self.imag))

    def conj(self) -> ComplexTensor:
        """The complex conjugate."""
        return ComplexTensor(self.real, -self.imag)

    def to(self, target: DTypeLike) -> ComplexTensor:
        """The same values with another complex dtype, or on another device."""
        if isinstance(target, str) and target.startswith(("cpu", "cuda")):
            return self.map(lambda part: part.to(target))
        dtype = as_dtype(target)
        if dtype not in PARTS:
            raise TypeError(f"{dtype} would lose the imaginary part: take `real` or `abs` first")
        return self.map(lambda part: part.to(PARTS[dtype]))

    def item(self) -> complex:
        """The only element, as a Python number."""
        return complex(self.real.item(), self.imag.item())

    def numpy(self) -> np.ndarray[Any, Any]:
        """A read-only copy of the elements, without history."""
        return np.asarray(_native.lend_array(glia.to_interleaved(self), "cpu", True))

    def __getitem__(self, key: Any) -> ComplexTensor:
        return self.map(lambda part: part[key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("NumPy cannot read a ComplexTensor without a copy")
        return np.array(self.numpy()) if copy else self.numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return ComplexTensor, (self.real, self.imag)

    __complex__ = item
    __hash__ = object.__hash__

    size, T, mT, at, tolist, detach = _shared("size T mT at tolist detach")
    reshape, permute, transpose = _shared("reshape permute transpose")
    flatten, squeeze, unsqueeze = _shared("flatten squeeze unsqueeze")
    sum, mean = _shared("sum mean")
    __add__, __radd__, __sub__, __rsub__ = _shared("__add__ __radd__ __sub__ __rsub__")
    __mul__, __rmul__, __pow__, __rpow__ = _shared("__mul__ __rmul__ __pow__ __rpow__")
    __truediv__, __rtruediv__ = _shared("__truediv__ __rtruediv__")
    __matmul__, __rmatmul__ = _shared("__matmul__ __rmatmul__")
    __eq__, __ne__, __neg__, __pos__ = _shared("__eq__ __ne__ __neg__ __pos__")
    __abs__, __setitem__, __len__ = _shared("__abs__ __setitem__ __len__")
    __iter__, __bool__, __format__ = _shared("__iter__ __bool__ __format__")
    __repr__, __array_ufunc__ = _shared("__repr__ __array_ufunc__")
    __dlpack__, __dlpack_device__ = _shared("__dlpack__ __dlpack_device__")
    __array_function__, _data = _shared("__array_function__ _data")
