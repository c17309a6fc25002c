"""Random training set-ups: an optimizer, groups, a schedule, freezing, unused heads, accumulation.

Each is stored as JSON, from which tests/reference/setups_test.cpp builds the same run. That run is
also saved and loaded in the middle, which must change nothing.
"""

import json
import math
import random
from typing import Any

import torch
from recorder import Recorder, probe
from torch import Tensor, optim
from torch.nn import functional as F

CASES = 40
STEPS = 10
SAMPLES = 12
# A trunk and two heads, each with a weight and a bias.
SHAPES = ((4, 3), (4,), (2, 4), (2,), (2, 4), (2,))
Table = dict[str, Any]


def draw_options(draw: random.Random) -> Table:
    return {"lr": draw.choice((0.003, 0.02, 0.05)), "weight_decay": draw.choice((0, 0.1, 0.5))}


def draw_setup(seed: int) -> Table:
    draw = random.Random(seed)
    order = draw.sample(range(len(SHAPES)), len(SHAPES))
    groups = [
        {key: value for key, value in draw_options(draw).items() if draw.random() < 0.5}
        | {"members": members}
        for members in (order[:2], order[2:3])[: draw.randrange(3)]
    ]
    most_batches = draw.choice((1, 3))
    frozen, thaw = draw.sample(range(len(SHAPES) - 3), draw.randrange(3)), draw.randrange(STEPS)
    steps = [
        {
            "frozen": frozen if (step < thaw) == (seed % 3 > 0) else [],
            # The head that each batch uses.
            "heads": [int(draw.random() < 0.3) for _ in range(draw.randint(1, most_batches))],
        }
        for step in range(STEPS)
    ]
    return draw_options(draw) | {
        "type": ("sgd", "adam", "adamw", "rmsprop", "adagrad")[seed % 5],
        "memory": draw.choice((0.5, 0.8)),
        "groups": groups,
        "schedule": draw.choice(("constant", "cosine", "step", "inverse_time")),
        "warmup_steps": draw.choice((0, 3)),
        "max_norm": draw.choice((0, 0.3)),
        "accumulates": most_batches > 1,
        "reload_at": draw.randrange(1, STEPS),
        "steps": steps,
    }


def make_optimizer(setup: Table, parameters: list[Tensor]) -> optim.Optimizer:
    grouped = {member for group in setup["groups"] for member in group["members"]}
    groups = [{"params": [p for i, p in enumerate(parameters) if i not in grouped]}]
    for group in setup["groups"]:
        options = {key: value for key, value in group.items() if key != "members"}
        groups.append(options | {"params": [parameters[i] for i in group["members"]]})
    memory = setup["memory"]
    kinds: dict[str, tuple[Any, Table]] = {
        "sgd": (optim.SGD, {"momentum": memory, "dampening": 0.3}),
        "adam": (optim.Adam, {"betas": (memory, 0.95), "eps": 1e-3}),
        "adamw": (optim.AdamW, {"betas": (memory, 0.95), "eps": 1e-3}),
        "rmsprop": (optim.RMSprop, {"alpha": 0.9, "eps": 1e-2, "momentum": memory}),
        "adagrad": (optim.Adagrad, {"lr_decay": memory, "eps": 1e-3}),
    }
    kind, own = kinds[setup["type"]]
    made: optim.Optimizer = kind(groups, lr=setup["lr"], weight_decay=setup["weight_decay"], **own)
    return made


def rate_factor(setup: Table, step: int) -> float:
    warmup = setup["warmup_steps"]
    t = step - warmup
    if t < 0:
        return float((step + 1) / warmup)
    factors: dict[str, float] = {
        "constant": 1,
        "cosine": (1 + math.cos(math.pi * t / (STEPS - warmup))) / 2,
        "step": 0.5 ** (t // 2),
        "inverse_time": 1 / (1 + 0.3 * t),
    }
    return factors[setup["schedule"]]


def run(setup: Table) -> Tensor:
    sizes = [math.prod(shape) for shape in SHAPES]
    start = (0.5 * probe(torch.empty(sum(sizes))) ** 3).split(sizes)
    parameters = [part.view(shape).clone() for part, shape in zip(start, SHAPES, strict=True)]
    x, y = probe(torch.empty(SAMPLES, 3)), probe(torch.empty(SAMPLES, 2))
    optimizer = make_optimizer(setup, parameters)
    schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(setup, step))
    for step in setup["steps"]:
        optimizer.zero_grad()
        for i, parameter in enumerate(parameters):
            parameter.requires_grad_(i not in step["frozen"])
        count = len(step["heads"])
        for head, inputs, targets in zip(
            step["heads"], x.chunk(count), y.chunk(count), strict=True
        ):
            hidden = F.linear(inputs, *parameters[:2]).tanh()
            outputs = F.linear(hidden, *parameters[2 + 2 * head : 4 + 2 * head])
            (F.mse_loss(outputs, targets) / count).backward()
        if setup["max_norm"]:
            torch.nn.utils.clip_grad_norm_(parameters, setup["max_norm"])
        optimizer.step()
        schedule.step()
    return torch.cat([parameter.flatten() for parameter in parameters])


def record_all(record: Recorder) -> None:
    for seed in range(CASES):
        setup = draw_setup(seed)
        text = json.dumps(setup, separators=(",", ":")).encode()
        record.store(f"seed{seed}", "setup", {"json": torch.tensor(list(text), dtype=torch.uint8)})
        record.store(f"seed{seed}", "final", {"weights": run(setup)})
