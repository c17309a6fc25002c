"""Tensors from and to Python's numbers, NumPy's arrays and DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

import glia
from glia import _native
from glia._complex import ComplexTensor
from glia._dispatch import apply, readable
from glia._dtypes import BY_NAME, DEFAULTS, PARTS
from glia._sizes import Size
from glia._tensor import Tensor

_WIDER = {
    "float16": "float32",
    "int8": "int32",
    "int16": "int32",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "int64",
}
_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_MOST_AXES = 64


def convert(data: Any, dtype: str | None) -> Any:
    """A Tensor or a ComplexTensor, with the history of any tensors in `data`."""
    if isinstance(data, ComplexTensor):
        return data.map(lambda part: convert(part, None)).to(dtype or data.dtype)
    if isinstance(data, Tensor):
        if dtype in PARTS:
            return ComplexTensor(data.to(PARTS[dtype]), 0)
        return apply("to_dtype", data, BY_NAME[dtype]) if dtype else apply("value", data)
    if isinstance(data, Size):
        return glia.full((), data, dtype or DEFAULTS[type(data.example)])
    if isinstance(data, np.ndarray):
        return _from_array(data, dtype)

    types = leaf_types(data)
    if unfit := types & {type(None), str, bytes, dict, set}:
        raise TypeError(f"a tensor holds numbers, not {unfit.pop().__name__}")
    if types <= DEFAULTS.keys():
        dtype = dtype or default_dtype(types)
        # NumPy checks that each number fits.
        return _from_array(np.array(data, "float32" if dtype == "bfloat16" else dtype), dtype)
    if isinstance(data, list | tuple) and not all(map(_is_plain, types)):
        parts = glia._promotion.tensors(*data)
        return convert(glia.stack(parts), dtype)
    return _from_array(np.asanyarray(data), dtype)


def leaf_types(data: Any, depth: int = 0) -> set[type]:
    """The types of what nested lists hold."""
    if not isinstance(data, list | tuple | range):
        return {type(data)}
    if depth > _MOST_AXES:
        raise ValueError("the lists are nested too deeply for a tensor")
    types = set(map(type, data))
    if any(issubclass(kind, list | tuple | range) for kind in types):
        return set().union(*(leaf_types(item, depth + 1) for item in data))
    return types


def default_dtype(types: set[type]) -> str:
    """The dtype for Python numbers of these types."""
    return next((DEFAULTS[kind] for kind in reversed(DEFAULTS) if kind in types), "float32")


def _is_plain(kind: type) -> bool:
    """Whether NumPy can gather such values without losing a history, a size or a mask."""
    return kind is np.ndarray or not issubclass(kind, Tensor | ComplexTensor | Size | np.ndarray)


def _from_array(array: np.ndarray[Any, Any], dtype: str | None) -> Any:
    if (plain := _native.copy_of_plain_array(array)) is not None:
        return plain if dtype in (None, plain._dtype) else plain.to(dtype)
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise ValueError("the array has masked entries: give them a value with `filled`")
    own = array.dtype.name
    if own == "uint64" and dtype in (None, "int64") and array.size and array.max() >= 2**63:
        raise OverflowError(f"{array.max()} does not fit in int64, and Glia has no uint64")
    if own not in BY_NAME:
        if array.dtype.kind not in "iufc" or (own not in _WIDER and dtype is None):
            raise TypeError(f"a tensor cannot hold values of NumPy's dtype {array.dtype}")
        own = dtype if dtype and dtype != "bfloat16" else _WIDER.get(own, "float64")

    # A dtype's name stands for the machine's byte order.
    dense = np.asarray(array, None if own == "bfloat16" else own, order="C")
    result: Any
    if own in PARTS:
        pairs = dense.reshape(-1).view(PARTS[own]).reshape(*dense.shape, 2)
        result = glia.from_interleaved(_native.copy_array(pairs, PARTS[own]))
    else:
        result = _native.copy_array(dense.view("uint16") if own == "bfloat16" else dense, own)
    return result if dtype in (None, own) else result.to(dtype)


def detached(value: Any) -> Any:
    """PyTorch's tensors may have a history, a device and a dtype that NumPy does not take."""
    if isinstance(value, Tensor) or not hasattr(value, "detach"):
        return value
    plain = value.detach().cpu()
    return plain.float() if str(plain.dtype) == "torch.bfloat16" else plain


def from_dlpack(array: Any) -> Tensor:
    """Borrows the memory of another library's array, so the tensor sees later writes to it."""
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{type(array).__name__} does not support DLPack; `glia.tensor` copies")
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise ValueError("the array has masked entries: give them a value with `filled`")
    # PyTorch negates lazily, and does not tell DLPack.
    if hasattr(array, "resolve_neg"):
        array = array.resolve_neg()
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__()
    try:
        parts = _native.borrow_array(capsule)
    except _native.Error as error:
        raise BufferError(f"{error}. `glia.tensor` makes a copy instead") from None
    result: Any = ComplexTensor(*parts) if len(parts) == 2 else parts[0]
    return result  # type: ignore[no-any-return]


def dlpack_device(device: str) -> tuple[int, int]:
    return (_DLPACK_CPU, 0) if device == "cpu" else (_DLPACK_CUDA, int(device.split(":")[1]))


def to_dlpack(
    x: Tensor | ComplexTensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule for `__dlpack__`. The device's work is done by then, so any stream may read it."""
    device = "cpu" if dl_device == dlpack_device("cpu") else x.device
    is_complex = isinstance(x, ComplexTensor)
    if copy is False and (is_complex or device != x.device):
        raise BufferError("this tensor cannot be handed over without a copy")
    values = glia.to_interleaved(x) if isinstance(x, ComplexTensor) else x
    if copy:
        values = Tensor(values.numpy(), values.dtype, device)
    lent = _native.lend_array(readable(values), device, is_complex)
    return lent.__dlpack__(max_version=max_version, dl_device=dl_device)


def describe(x: Tensor | ComplexTensor) -> str:
    """The text of `repr`."""
    opening = f"{type(x).__name__}("
    shape = x.real._shape
    details = [f"dtype={x.dtype}"]
    if x.device != "cpu":
        details.append(f"device='{x.device}'")
    if not getattr(x, "trainable", True):
        details.append("trainable=False")
    try:
        values = x.numpy()
    except _native.Error:
        return f"{opening}<no elements>, shape={shape}, {', '.join(details)})"
    if not 0 < values.size <= np.get_printoptions()["threshold"]:
        details.insert(0, f"shape={shape}")
    text = np.array2string(values, separator=", ", prefix=opening)
    return f"{opening}{text}, {', '.join(details)})"
