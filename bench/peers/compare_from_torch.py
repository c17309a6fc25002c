#!/usr/bin/env python3
"""Time the PyTorch workloads through glia.from_torch, in turn with glia-bench's native steps.

Each side's figure is its best median over the rounds. It needs the package glia and PyTorch.
"""

import argparse
import json
import math
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import glia
import torch
import torch_field
import torch_steps
from compare import FIELD, WORKLOADS

#: The loss of a model on a batch, whose last tensor is the target.
Loss = Callable[[glia.nn.Module, list[glia.Tensor]], glia.Tensor]
CLASSIFIERS = {"classifier", "cnn", "gpt-small", "gpt-medium", "resnet", "mobilenet", "language"}


def regression(model: glia.nn.Module, batch: list[glia.Tensor]) -> glia.Tensor:
    return glia.mse_loss(model(*batch[:-1]), batch[-1])


def classification(model: glia.nn.Module, batch: list[glia.Tensor]) -> glia.Tensor:
    return glia.cross_entropy(model(batch[0]).flatten(0, -2), batch[1].flatten())


def burgers_residual(model: glia.nn.Module, batch: list[glia.Tensor]) -> glia.Tensor:
    points = glia.watch(batch[0])
    u = model(points)[:, 0]
    slopes = glia.grad(u.sum(), points)
    u_t, u_x = slopes[:, 0], slopes[:, 1]
    u_xx = glia.grad(u_x.sum(), points)[:, 1]
    return glia.square(u_t + u * u_x - 0.01 / math.pi * u_xx).mean()


def converted(name: str) -> tuple[glia.nn.Module, Loss, list[glia.Tensor]]:
    torch.manual_seed(0)
    module, loss = (getattr(torch_field, name) if name in FIELD else torch_steps.WORKLOADS[name])()
    calls = []
    with module.register_forward_hook(lambda _, args, result: calls.append((args, result))):
        loss()
    inputs, result = calls[0]
    if name in CLASSIFIERS:
        objective, target = classification, torch.randint(result.shape[-1], result.shape[:-1])
    else:
        objective, target = (
            burgers_residual if name == "pinn" else regression,
            torch.randn_like(result),
        )
    batch = [glia.tensor(x.detach().numpy()) for x in (*inputs, target)]
    return glia.from_torch(module, inputs), objective, batch


def training_step(name: str) -> tuple[Callable[[], object], Any]:
    """A function that takes one step of Adam, and the report of its plan."""
    model, loss, batch = converted(name)
    parameters = model.parameters()
    adam = glia.optim.Adam(parameters, lr=1e-4)

    @glia.compile
    def step(batch: list[glia.Tensor]) -> glia.Tensor:
        value = loss(model, batch)
        adam.step(glia.grad(value, parameters))
        return value

    return lambda: step(batch), step.build(batch)


def native_step(bench: str, name: str, threads: int, seconds: float) -> Any:
    command = [bench, "--json", "--threads", str(threads), "--seconds", str(seconds), name]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    parser.add_argument("workloads", nargs="*", default=WORKLOADS + FIELD)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--each", type=float, default=math.inf, help="fail if a ratio is over this")
    args = parser.parse_args()
    torch.set_num_threads(1)  # PyTorch's idle threads would spin beside Glia's.
    glia.set_thread_count(args.threads)

    print(f"{'':12}{'ms a step':^20}{'':8}{'kernels':^20}")
    print(f"{'':12}{'native':>10}{'converted':>10}{'ratio':>8}{'native':>10}{'converted':>10}")
    ratios = []
    for name in args.workloads:
        step, plan = training_step(name)
        native = own = math.inf
        for _ in range(args.rounds):
            row = native_step(args.bench, name, args.threads, args.seconds)
            native = min(native, row["step_ms"])
            own = min(own, 1e3 * torch_steps.median_seconds(step, args.seconds))
        ratios.append(own / native)
        kernels = f"{row['kernels']:10}{len(plan.kernels):10}"
        print(f"{name:12}{native:10.3f}{own:10.3f}{ratios[-1]:8.2f}{kernels}", flush=True)
    print(f"the worst takes {max(ratios):.2f} times as long as the native step")
    return int(max(ratios) > args.each)


if __name__ == "__main__":
    sys.exit(main())
