"""Ten steps of Muon, with AdamW for the parameters that it leaves out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import models
import torch
from recorder import Recorder, normal
from torch import Tensor, nn, optim
from training import regression, train


class WholeModel(optim.Optimizer):
    """PyTorch's Muon on matrices that are views of the weights, and its AdamW on the rest."""

    def __init__(
        self,
        parameters: list[nn.Parameter],
        plain: Sequence[int] = (),
        adamw: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        chosen = [p.ndim >= 2 and i not in plain for i, p in enumerate(parameters)]
        self.weights = [p for p, is_chosen in zip(parameters, chosen, strict=True) if is_chosen]
        rest = [p for p, is_chosen in zip(parameters, chosen, strict=True) if not is_chosen]
        self.matrices = [p.detach().flatten(1) for p in self.weights]
        self.muon = optim.Muon(self.matrices, **options)
        shared = {key: self.muon.defaults[key] for key in ("lr", "weight_decay")}
        self.adamw = optim.AdamW(rest, **shared, **(adamw or {}))
        super().__init__(parameters, shared)

    def step(self, closure: Callable[[], Tensor]) -> Tensor:
        loss = closure()
        for matrix, weight in zip(self.matrices, self.weights, strict=True):
            matrix.grad = weight.grad.flatten(1)
        # PyTorch orthogonalises in bfloat16, whose rounding would hide any small fault.
        with patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
            self.muon.step()
        self.adamw.step()
        return loss


def record_all(record: Recorder) -> None:
    def add(case: str, **options: Any) -> None:
        data = normal(24, 3), normal(24, 2)
        train(record, case, models.mlp(3, 4, 2), data, regression, partial(WholeModel, **options))

    add("Muon")
    add(
        "Muon.options",
        lr=0.05,
        weight_decay=0.3,
        momentum=0.8,
        nesterov=False,
        ns_coefficients=(2, -1.5, 0.5),
        eps=0.1,
        ns_steps=3,
        adjust_lr_fn="match_rms_adamw",
        adamw={"betas": (0.7, 0.9), "eps": 1e-2},
    )
    add("Muon.spectral", lr=0.05, adjust_lr_fn="spectral_unclamped")
    add("Muon.plain_head", lr=0.05, plain=[2])
    network = nn.Sequential(nn.Conv1d(2, 5, 2), nn.Tanh(), nn.Conv1d(5, 2, 3))
    data = normal(6, 2, 5), normal(6, 2, 2)
    train(record, "Muon.kernels", network, data, regression, partial(WholeModel, lr=0.05))
