"""What it takes for Glia's results to agree with PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

#: The relative and the absolute tolerance of `torch.testing.assert_close`. Integers have none.
_TOLERANCES = {
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
}
#: By what factor an error in float32 may exceed the greatest that PyTorch has in the same tensor.
_LEEWAY = 4


def _errors(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """In units of the tolerance for the dtype of `actual`."""
    is_same = (actual == expected) | (actual.isnan() & expected.isnan())
    rtol, atol = _TOLERANCES.get(actual.dtype, (0, 0))
    errors = (actual.double() - expected.double()).abs() / (atol + rtol * expected.double().abs())
    return errors.nan_to_num(math.inf, math.inf).masked_fill(is_same, 0)


def type_fault(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    if (actual.dtype, actual.shape) == (expected.dtype, expected.shape):
        return None
    return f"{actual.dtype} {list(actual.shape)} for {expected.dtype} {list(expected.shape)}"


def value_fault(
    actual: torch.Tensor, expected: torch.Tensor, truth: Callable[[], torch.Tensor | None]
) -> str | None:
    """`truth` gives PyTorch's result in float64, if `expected` was computed in less."""
    errors = _errors(actual, expected)
    if (errors <= 1).all():
        return None
    exact = truth() if actual.is_floating_point() else None
    if exact is not None:
        ours, theirs = ((x - exact).abs() for x in (actual, expected))
        allowed = _LEEWAY * theirs.nan_to_num(0, 0).max()
        errors = errors.masked_fill((_errors(actual, exact) <= 1) | (ours <= allowed), 0)
        if (errors <= 1).all():
            return None
    worst = errors.argmax()
    return (
        f"{actual.flatten()[worst].item():.9g} for {expected.flatten()[worst].item():.9g}"
        f" ({int((errors > 1).sum())} of {errors.numel()} differ)"
    )


def distribution_fault(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    """Compares the quantiles of each element, whose draws lie along the first axis."""
    if expected.numel() == 0:
        return None
    ours, theirs = (x.double().sort(0).values for x in (actual, expected))
    # Kolmogorov and Smirnov's bound, which equal distributions exceed once in 1e10 times.
    ranks = math.ceil(math.sqrt(len(ours) * math.log(2e10)))
    # Two roundings of a value that comes up often are the same quantile.
    slack = 1e-4 * theirs[[ranks, -ranks]].abs().nan_to_num(0, 0).max()
    for low, high in ((ours[:-ranks], theirs[ranks:]), (theirs[:-ranks], ours[ranks:])):
        is_amiss = ~(low <= high + slack) & ~high.isnan()
        if is_amiss.any():
            return f"the distributions of {int(is_amiss.any(0).sum())} elements differ"
    return None
