"""Normalisation layers as functions."""

from __future__ import annotations

from glia._dispatch import apply
from glia._promotion import operation, tensors
from glia._tensor import Cell, Tensor, TensorLike

__all__ = ["batch_norm", "group_norm", "layer_norm", "rms_norm"]


def layer_norm(
    x: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
    axes: int = 1,
) -> Tensor:
    """Normalises over the last `axes` axes, whose shape `weight` and `bias` have."""
    return operation("layer_norm", *tensors(x, weight, bias, least="float32"), eps, axes)


def rms_norm(
    x: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float | None = None,
    axes: int = 1,
) -> Tensor:
    """As `layer_norm`, but divides by the root mean square and subtracts no mean."""
    return operation("rms_norm", *tensors(x, weight, bias, least="float32"), eps, axes)


def group_norm(
    x: TensorLike,
    groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each group of channels in each sample of [batch, channels, space...]."""
    values, *affine = tensors(x, weight, bias, least="float32")
    return operation("group_norm", values, groups, *affine, eps)


def batch_norm(
    x: TensorLike,
    running_mean: TensorLike | None = None,
    running_var: TensorLike | None = None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel by the running moments, or else by those of the batch.

    In training it uses the batch's moments, and updates the running ones, which must be buffers.
    """
    running = [moment for moment in (running_mean, running_var) if moment is not None]
    cells = [moment for moment in running if isinstance(moment, Cell)]
    if len(running) == 1:
        raise ValueError("batch_norm: give both running_mean and running_var, or neither")
    if training and len(cells) < len(running):
        raise TypeError("batch_norm: training updates the running moments, so they must be Buffers")
    inputs = tensors(x, running_mean, running_var, weight, bias, least="float32")
    results: list[Tensor] = apply("batch_norm", *inputs, training, momentum, eps)
    if training:
        for cell, moment in zip(cells, results[1:], strict=True):
            cell.assign(moment)
    return results[0]
