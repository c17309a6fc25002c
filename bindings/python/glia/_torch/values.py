"""Tensors and dtypes between PyTorch and Glia."""

from __future__ import annotations

from typing import Any

import torch

import glia
from glia._dtypes import BY_NAME, PARTS, DType
from glia._torch.aten.registry import Unsupported


def part_dtype(dtype: torch.dtype) -> DType:
    """Glia's dtype for a tensor, or for the two parts of a complex one."""
    name = str(dtype).removeprefix("torch.")
    if name not in BY_NAME:
        raise Unsupported(f"Glia has no dtype {name}")
    return BY_NAME[PARTS.get(name, name)]


def from_torch_tensor(x: torch.Tensor) -> glia.Tensor:
    """A copy on the CPU, in which a last axis holds the two parts of a complex number."""
    dtype = part_dtype(x.dtype)
    x = x.detach().cpu().resolve_conj().resolve_neg()
    x = torch.view_as_real(x) if x.is_complex() else x
    return glia.tensor((x.float() if dtype == "bfloat16" else x).numpy(), dtype)


def to_torch_tensor(x: Any) -> torch.Tensor:
    """A copy on the CPU, since PyTorch may write to it."""
    copy = torch.from_numpy(x.numpy().copy())
    return copy.bfloat16() if x.dtype == "bfloat16" else copy
