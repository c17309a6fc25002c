#!/usr/bin/env python3
"""Time one training step of each reference workload in PyTorch; print a JSON line each.

This file is the exact definition of the workloads in docs/performance.md.
A step is forward + loss + backward + Adam update, on random data already in memory.
Under torchrun each rank takes such a batch, through DistributedDataParallel on gloo.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# A model, and its loss on one batch.
Problem = tuple[nn.Module, Callable[[], Tensor]]


def replicated(model: nn.Module) -> nn.Module:
    in_group = torch.distributed.is_initialized()
    return nn.parallel.DistributedDataParallel(model) if in_group else model


def mlp(widths: list[int], activation: Callable[[], nn.Module]) -> nn.Module:
    layers = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), activation()]
    return nn.Sequential(*layers[:-1])


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = mlp([width, 4 * width, width], nn.GELU)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = (
            self.qkv(self.norm1(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(self.norm2(x))


class Gpt(nn.Module):
    def __init__(self, vocab: int, context: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocab, width), nn.Embedding(context, width)
        self.blocks = nn.Sequential(*[DecoderBlock(width, heads) for _ in range(depth)])
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocab, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.positions.weight)))


class GraphNet(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.edge = nn.ModuleList(mlp([3 * width, width, width], nn.ReLU) for _ in range(depth))
        self.node = nn.ModuleList(mlp([2 * width, width, width], nn.ReLU) for _ in range(depth))

    def forward(self, nodes: Tensor, edges: Tensor, senders: Tensor, receivers: Tensor) -> Tensor:
        for edge_mlp, node_mlp in zip(self.edge, self.node, strict=True):
            ends = [nodes.index_select(0, senders), nodes.index_select(0, receivers)]
            edges = edges + edge_mlp(torch.cat([edges, *ends], 1))
            incoming = torch.zeros_like(nodes).index_add(0, receivers, edges)
            nodes = nodes + node_mlp(torch.cat([nodes, incoming], 1))
        return nodes


def surrogate() -> Problem:
    model, x, y = (
        replicated(mlp([32, 128, 128, 128, 128, 32], nn.ReLU)),
        torch.randn(32, 32),
        torch.randn(32, 32),
    )
    return model, lambda: F.mse_loss(model(x), y)


def classifier() -> Problem:
    model, x, y = (
        mlp([784, 512, 256, 10], nn.ReLU),
        torch.randn(128, 784),
        torch.randint(10, (128,)),
    )
    return model, lambda: F.cross_entropy(model(x), y)


def cnn() -> Problem:
    model = nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        mlp([3136, 128, 10], nn.ReLU),
    ).to(memory_format=torch.channels_last)
    x, y = (
        torch.randn(64, 1, 28, 28).to(memory_format=torch.channels_last),
        torch.randint(10, (64,)),
    )
    return model, lambda: F.cross_entropy(model(x), y)


def gpt(batch: int, context: int, width: int, heads: int, depth: int) -> Problem:
    model = replicated(Gpt(65, context, width, heads, depth))
    ids, following = torch.randint(65, (2, batch, context))
    return model, lambda: F.cross_entropy(model(ids).flatten(0, 1), following.flatten())


def pinn() -> Problem:
    model, points = mlp([2, 64, 64, 64, 64, 1], nn.Tanh), torch.rand(2048, 2, requires_grad=True)

    def burgers_residual() -> Tensor:
        u = model(points)[:, 0]
        u_t, u_x = torch.autograd.grad(u.sum(), points, create_graph=True)[0].unbind(1)
        u_xx = torch.autograd.grad(u_x.sum(), points, create_graph=True)[0][:, 1]
        return (u_t + u * u_x - 0.01 / torch.pi * u_xx).square().mean()

    return model, burgers_residual


def graphnet() -> Problem:
    model = GraphNet(64, 3)
    nodes, edges, target = torch.randn(1024, 64), torch.randn(8192, 64), torch.randn(1024, 64)
    senders, receivers = torch.randint(1024, (2, 8192))
    return model, lambda: F.mse_loss(model(nodes, edges, senders, receivers), target)


WORKLOADS: dict[str, Callable[[], Problem]] = {
    "surrogate": surrogate,
    "classifier": classifier,
    "cnn": cnn,
    "gpt-small": lambda: gpt(batch=12, context=64, width=128, heads=4, depth=4),
    "gpt-medium": lambda: gpt(batch=4, context=256, width=384, heads=6, depth=6),
    "pinn": pinn,
    "graphnet": graphnet,
}


def training_step(name: str, compiled: bool) -> Callable[[], object]:
    model, loss = WORKLOADS[name]()
    parameters = list(model.parameters())
    optimizer = torch.optim.Adam(parameters, lr=1e-4, fused=True)
    loss = torch.compile(loss) if compiled else loss

    def step() -> None:
        optimizer.zero_grad()
        loss().backward(inputs=parameters)
        optimizer.step()
        if parameters[0].is_cuda:
            torch.cuda.synchronize()

    return step


def one_sample() -> Callable[[], object]:
    model, sample = surrogate()[0].eval(), torch.randn(1, 32)
    return lambda: model(sample)


def on_any_rank(condition: bool) -> bool:
    if not torch.distributed.is_initialized():
        return condition
    votes = torch.tensor(int(condition))
    torch.distributed.all_reduce(votes)
    return bool(votes)


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    for _ in range(3):
        call()
    times: list[float] = []
    total = 0.0
    while on_any_rank(total < seconds or len(times) < 5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return statistics.median(times)


def peak_resident_bytes() -> int:
    words = Path("/proc/self/status").read_text().split()
    return 1024 * int(words[words.index("VmHWM:") + 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        default=list(WORKLOADS),
        help="or one-sample: inference through the surrogate network",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--compile", action="store_true", help="run the loss through torch.compile")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    if args.device != "cpu":  # a default device slows every call, so the CPU runs without one
        torch.set_default_device(args.device)
    if "RANK" in os.environ:
        if not set(args.workloads) <= {"surrogate", "gpt-small", "gpt-medium"}:
            parser.error("under torchrun, the workloads are surrogate, gpt-small and gpt-medium")
        torch.distributed.init_process_group("gloo")
    torch.set_default_dtype(getattr(torch, args.dtype))
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    for name in args.workloads:
        torch.manual_seed(0)
        with torch.inference_mode(name == "one-sample"):
            call = one_sample() if name == "one-sample" else training_step(name, args.compile)
            seconds = median_seconds(call, args.seconds)
        row = {
            "workload": name,
            "peer": f"torch-{torch.__version__}" + ("-compile" if args.compile else ""),
            "threads": args.threads,
            "step_ms": round(seconds * 1e3, 4),
            "peak_resident_bytes": peak_resident_bytes(),
        }
        if os.environ.get("RANK", "0") == "0":
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
