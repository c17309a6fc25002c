"""Normalisation layers."""

from __future__ import annotations

import glia
from glia import Tensor
from glia._dispatch import apply
from glia._torch.aten.moving import Count, Counts, along
from glia._torch.aten.registry import Unsupported, converts

Maybe = Tensor | None


def _statistics(x: Tensor, axes: list[int], eps: float, keep_dims: bool) -> tuple[Tensor, Tensor]:
    """The mean and the reciprocal deviation, which PyTorch keeps for its backward pass."""
    variance = glia.variance(x, axes, keep_dims, correction=0)
    return glia.mean(x, axes, keep_dims), glia.rsqrt(variance + eps)


def _as_defined(x: Tensor, axes: int, eps: float, centers: bool = True) -> Tensor:
    """Normalises the last axes by the formula. Glia's own norms take no negative `eps`."""
    last = list(range(-axes, 0))
    x = x - glia.mean(x, last, True) if centers else x
    return x * glia.rsqrt(glia.mean(x * x, last, True) + eps)


def _affine(x: Tensor, weight: Maybe, bias: Maybe) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


@converts("layer_norm")
def layer_norm(
    x: Tensor, shape: Counts, weight: Maybe, bias: Maybe, eps: float, cudnn: bool = False
) -> Tensor:
    if eps < 0:
        return _affine(_as_defined(x, len(shape), eps), weight, bias)
    return glia.layer_norm(x, weight, bias, eps, len(shape))


@converts("native_layer_norm")
def native_layer_norm(
    x: Tensor, shape: Counts, weight: Maybe, bias: Maybe, eps: float
) -> tuple[Tensor, ...]:
    axes = list(range(-len(shape), 0))
    return layer_norm(x, shape, weight, bias, eps), *_statistics(glia.detach(x), axes, eps, True)


@converts("rms_norm")
def rms_norm(x: Tensor, shape: Counts, weight: Maybe, eps: float | None) -> Tensor:
    if eps is not None and eps < 0:
        return _affine(_as_defined(x, len(shape), eps, centers=False), weight, None)
    return glia.rms_norm(x, weight, None, eps, len(shape))


@converts("group_norm")
def group_norm(
    x: Tensor, groups: Count, weight: Maybe, bias: Maybe, eps: float, cudnn: bool = False
) -> Tensor:
    if eps < 0:
        y = _as_defined(glia.unflatten(x, 1, [groups, x.shape[1] // groups]), x.ndim - 1, eps)
        weight, bias = (each if each is None else along(each, 1, x.ndim) for each in (weight, bias))
        return _affine(glia.reshape(y, x.shape), weight, bias)
    return glia.group_norm(x, groups, weight, bias, eps)


@converts("native_group_norm")
def native_group_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    batch: Count,
    channels: Count,
    points: Count,
    groups: int,
    eps: float,
) -> tuple[Tensor, ...]:
    grouped = glia.reshape(x, [batch, groups, channels // groups * points])
    return group_norm(x, groups, weight, bias, eps), *_statistics(grouped, [2], eps, False)


@converts("instance_norm")
def instance_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn: bool,
) -> Tensor:
    if not use_input_stats:
        return glia.batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
    space = list(range(2, x.ndim))
    for running, moment in (running_mean, glia.mean), (running_var, glia.variance):
        if running is None:
            continue
        # The schema does not say that this operator changes them, so the graph does not either.
        if not isinstance(running, glia.Buffer):
            raise Unsupported("its running statistics are not buffers of the module")
        target = glia.mean(moment(glia.detach(x), space), 0).to(running.dtype)
        running.assign(glia.lerp(running, target, momentum))
    return group_norm(x, x.shape[1], weight, bias, eps)


@converts("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Maybe,
    variance: Maybe,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    """Gives the result, the batch's statistics, and the running moments as they are afterwards."""
    learns = training and (weight is None or apply("is_frozen", weight) == 0)
    y, *running = apply("batch_norm", x, mean, variance, weight, bias, learns, momentum, eps)
    if not training:
        return y, glia.zeros([0], x.dtype), glia.zeros([0], x.dtype), *running
    return y, *_statistics(glia.detach(x), [0, *range(2, x.ndim)], eps, False), *running


@converts("_native_batch_norm_legit.no_stats")
def untracked_batch_norm(
    x: Tensor, weight: Maybe, bias: Maybe, training: bool, momentum: float, eps: float
) -> tuple[Tensor, ...]:
    return batch_norm(x, weight, bias, None, None, training, momentum, eps)


@converts("_native_batch_norm_legit_no_training")
def fixed_batch_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)[:3]
