"""The library's plain layers. Each class only makes a config, as "docs/modules.md" lists them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from glia._tensor import Buffer, Parameter
from glia.nn._builtin import Builtin

#: One number, or one for each axis.
Sizes: TypeAlias = "int | Sequence[int]"
PaddingMode: TypeAlias = Literal["zeros", "circular", "reflect", "replicate"]


class _Weighted(Builtin):
    weight: Parameter
    bias: Parameter

    def __getattr__(self, name: str) -> Any:
        return None if name in ("weight", "bias") else super().__getattr__(name)


class Linear(_Weighted, type="linear"):
    """`x @ weight.T + bias`, along the axis `dim`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dim: int = -1
    ) -> None:
        self._make(locals())


class ScaleShift(_Weighted, type="scale_shift"):
    """A learned factor and a learned term for each position along the axis `dim`."""

    def __init__(self, size: int, scale: bool = True, shift: bool = True, dim: int = -1) -> None:
        self._make(locals())


class Embedding(Builtin, type="embedding"):
    """A learned vector for each index."""

    weight: Parameter

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self._make(locals())


class Dropout(Builtin, type="dropout"):
    """In training, zeroes each element with the probability `p` and scales up the others."""

    def __init__(self, p: float = 0.5) -> None:
        self._make(locals())


class _Plain(Builtin):
    def __init__(self) -> None:
        self._make({})


class Identity(_Plain, type="identity"):
    """Gives its input."""


class ReLU(_Plain, type="relu"):
    """`max(x, 0)`"""


class ReLU1(_Plain, type="relu1"):
    """The same, bounded as `glia.relu1` is."""


class ReLU6(_Plain, type="relu6"):
    """`min(max(x, 0), 6)`"""


class SELU(_Plain, type="selu"):
    """The scaled exponential linear unit."""


class SiLU(_Plain, type="silu"):
    """`x * sigmoid(x)`"""


class Sigmoid(_Plain, type="sigmoid"):
    """`1 / (1 + exp(-x))`"""


class LogSigmoid(_Plain, type="log_sigmoid"):
    """`log(sigmoid(x))`"""


class Softsign(_Plain, type="softsign"):
    """`x / (1 + abs(x))`"""


class Tanh(_Plain, type="tanh"):
    """The hyperbolic tangent."""


class Sum(_Plain, type="sum"):
    """Adds all its inputs."""


class LeakyReLU(Builtin, type="leaky_relu"):
    """`x` where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self._make(locals())


class ELU(Builtin, type="elu"):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1) -> None:
        self._make(locals())


class GELU(Builtin, type="gelu"):
    """`x` times the normal distribution's cumulative probability at `x`."""

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        self._make(locals())


class Softplus(Builtin, type="softplus"):
    """`log(1 + exp(beta * x)) / beta`"""

    def __init__(self, beta: float = 1) -> None:
        self._make(locals())


class _Normalizing(Builtin):
    def __init__(self, dim: int = -1, beta: float = 1) -> None:
        self._make(locals())


class Softmax(_Normalizing, type="softmax"):
    """Probabilities along `dim`, from `beta` times the input."""


class LogSoftmax(_Normalizing, type="log_softmax"):
    """The logarithms of those."""


class LayerNorm(_Weighted, type="layer_norm"):
    """Gives the last axes of each sample the mean 0 and the deviation 1."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool | None = None,
    ) -> None:
        self._make(locals())


class RMSNorm(_Weighted, type="rms_norm"):
    """Divides the last axes of each sample by their root mean square."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        bias: bool = False,
    ) -> None:
        self._make(locals())


class BatchNorm(_Weighted, type="batch_norm"):
    """Normalises each channel over the batch, and in evaluation by its running statistics."""

    running_mean: Buffer
    running_var: Buffer

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool | None = None,
    ) -> None:
        if momentum is None:
            raise TypeError("a batch norm's momentum must be a number")
        self._make(locals())


class GroupNorm(_Weighted, type="group_norm"):
    """Normalises each group of channels in each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool | None = None,
    ) -> None:
        self._make(locals())


class InstanceNorm(_Weighted, type="instance_norm"):
    """Normalises each channel in each sample."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        *,
        affine: bool = False,
        bias: bool | None = None,
    ) -> None:
        self._make(locals())


BatchNorm1d = BatchNorm2d = BatchNorm3d = BatchNorm
InstanceNorm1d = InstanceNorm2d = InstanceNorm3d = InstanceNorm


class Flatten(Builtin, type="flatten"):
    """Makes one axis of those from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self._make(locals())


class Unflatten(Builtin, type="unflatten"):
    """Makes several axes of one."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self._make(locals())


class Transpose(Builtin, type="transpose"):
    """Swaps two axes."""

    def __init__(self, dim0: int, dim1: int) -> None:
        self._make(locals())


class Select(Builtin, type="select"):
    """Takes one position along an axis, and drops that axis."""

    def __init__(self, dim: int, index: int) -> None:
        self._make(locals())


class Slice(Builtin, type="slice"):
    """Takes `start:stop:step` along an axis."""

    def __init__(self, dim: int, start: int = 0, stop: int | None = None, step: int = 1) -> None:
        self._make(locals())


class Mean(Builtin, type="mean"):
    """The mean over some axes."""

    def __init__(self, dim: Sizes) -> None:
        self._make(locals())


class Split(Builtin, type="split"):
    """Gives its input in pieces of these sizes."""

    def __init__(self, sizes: Sequence[int], dim: int = 1) -> None:
        self._make(locals())


class Concat(Builtin, type="concat"):
    """Joins all its inputs along an axis."""

    def __init__(self, dim: int = 1) -> None:
        self._make(locals())


class BinaryArithmetic(Builtin, type="binary_arithmetic"):
    """`activation(a operation b)`, with broadcasting."""

    def __init__(
        self,
        operation: Literal["add", "subtract", "multiply", "divide"],
        activation: Literal["none", "relu", "relu1", "relu6", "tanh", "sigmoid"] = "none",
    ) -> None:
        self._make(locals())
