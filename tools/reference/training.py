"""Ten steps of each optimizer, each schedule and some whole models."""

from collections.abc import Callable, Sequence
from functools import partial

import models
import torch
from layers import GRAPHS
from recorder import Draw, Recorder, integers, normal, state_of
from torch import Tensor, nn, optim
from torch.nn import functional as F
from torch.optim import lr_scheduler

STEPS = 10
MakeOptimizer = Callable[[list[nn.Parameter]], optim.Optimizer]
MakeSchedule = Callable[[optim.Optimizer], lr_scheduler.LRScheduler]


def train(
    record: Recorder,
    case: str,
    model: nn.Module,
    draws: Sequence[Draw],
    loss: Callable[..., Tensor],
    make_optimizer: MakeOptimizer,
    make_schedule: MakeSchedule | None = None,
    max_norm: float | None = None,
) -> None:
    """`loss` takes the model and the inputs."""
    inputs = record.start(case, draws)
    record.randomize(case, model)
    parameters = list(model.parameters())
    optimizer = make_optimizer(parameters)
    schedule = make_schedule(optimizer) if make_schedule else None

    def objective() -> Tensor:
        optimizer.zero_grad()
        value = loss(model, *inputs)
        value.backward(inputs=parameters)
        if max_norm:
            nn.utils.clip_grad_norm_(parameters, max_norm)
        return value

    losses, rates = [], []
    for _ in range(STEPS):
        rates.append(optimizer.param_groups[0]["lr"])
        losses.append(optimizer.step(objective))
        if schedule:
            schedule.step()
    record.store(case, "history", {"loss": torch.stack(losses), "lr": torch.tensor(rates).double()})
    record.store(case, "final", state_of(model))


def regression(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(model(x), y)


def classification(model: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(model(x).flatten(0, -2), labels.flatten())


def with_group(parameters: list[nn.Parameter]) -> optim.Optimizer:
    first = {"params": parameters[:2], "lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.5}
    return optim.AdamW([{"params": parameters[2:]}, first], lr=0.05)


def warm_cosine(optimizer: optim.Optimizer) -> lr_scheduler.LRScheduler:
    warmup = lr_scheduler.LinearLR(optimizer, start_factor=1 / 3, total_iters=2)
    cosine = lr_scheduler.CosineAnnealingLR(optimizer, 7, 0.001)
    return lr_scheduler.SequentialLR(optimizer, [warmup, cosine], milestones=[3])


def optimizers(record: Recorder) -> None:
    def add(
        case: str,
        optimizer: MakeOptimizer,
        schedule: MakeSchedule | None = None,
        max_norm: float | None = None,
    ) -> None:
        data = normal(24, 3), normal(24, 2)
        train(record, case, models.mlp(3, 4, 2), data, regression, optimizer, schedule, max_norm)

    sgd, adam = partial(optim.SGD, lr=0.1), partial(optim.Adam, lr=0.05)
    add("SGD", sgd)
    add("SGD.momentum", partial(sgd, momentum=0.9, dampening=0.2, weight_decay=0.1))
    add("SGD.nesterov", partial(sgd, momentum=0.8, nesterov=True))
    add("SGD.clipped", sgd, max_norm=0.4)
    add("Adam", optim.Adam)
    add("Adam.options", partial(adam, betas=(0.7, 0.9), eps=1e-2, weight_decay=0.1))
    add("AdamW", partial(optim.AdamW, lr=0.05))
    add("AdamW.groups", with_group, partial(lr_scheduler.ExponentialLR, gamma=0.9))
    add("RMSprop", optim.RMSprop)
    rmsprop = partial(optim.RMSprop, alpha=0.9, eps=1e-3, weight_decay=0.1, momentum=0.5)
    add("RMSprop.options", partial(rmsprop, centered=True))
    add("Adagrad", optim.Adagrad)
    adagrad = partial(optim.Adagrad, lr=0.1, lr_decay=0.2, weight_decay=0.1)
    add("Adagrad.options", partial(adagrad, initial_accumulator_value=0.3, eps=1e-3))
    lbfgs = partial(optim.LBFGS, max_iter=1, max_eval=25, line_search_fn="strong_wolfe")
    add("LBFGS", lbfgs)
    add("LBFGS.long_steps", partial(lbfgs, lr=8, history_size=3))
    add("LBFGS.short_steps", partial(lbfgs, lr=0.1, history_size=3))
    add("LBFGS.no_search", partial(optim.LBFGS, lr=0.1, max_iter=2, max_eval=25))

    def scaled(factor: Callable[[int], float]) -> MakeSchedule:
        return partial(lr_scheduler.LambdaLR, lr_lambda=factor)

    add("Schedule.constant", sgd, partial(lr_scheduler.ConstantLR, factor=1))
    add("Schedule.inverse_time", sgd, scaled(lambda t: 1 / (1 + 0.3 * t)))
    add("Schedule.step", sgd, partial(lr_scheduler.StepLR, step_size=3, gamma=0.5))
    add("Schedule.exponential", sgd, partial(lr_scheduler.ExponentialLR, gamma=0.8))
    add("Schedule.cosine", sgd, partial(lr_scheduler.CosineAnnealingLR, T_max=9, eta_min=0.01))
    add("Schedule.warmup", adam, warm_cosine)
    add("Schedule.by_epoch", sgd, scaled(lambda t: 0.5 ** (t // 4)))
    add("Schedule.from_function", sgd, scaled(lambda t: 1 + t % 3))


def whole_models(record: Recorder) -> None:
    add = partial(train, record)
    # Where a gradient is zero but for rounding (a bias before a norm, or of attention's keys), the
    # usual eps would let Adam blow that noise up to whole steps.
    adam, adamw = (partial(kind, lr=0.01, eps=1e-3) for kind in (optim.Adam, optim.AdamW))

    mlp = nn.Sequential(nn.Linear(6, 20), nn.ReLU(), nn.Linear(20, 17), nn.ReLU(), nn.Linear(17, 4))
    add(
        "MLP",
        mlp,
        (normal(19, 6), integers(0, 4, 19)),
        classification,
        partial(optim.Adam, lr=0.01),
    )

    cnn = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.AvgPool2d(2)),
        *(nn.Flatten(), nn.Linear(24, 3)),
    )
    add("CNN", cnn, (normal(5, 1, 8, 8), integers(0, 3, 5)), classification, adam)

    tokens = integers(0, 11, 3, 6)
    gpt = models.GPT2(11, 6, 8, 2, 2)
    add("Transformer", gpt, (tokens, tokens), classification, adamw, warm_cosine, 0.5)

    def node_regression(model: nn.Module, *inputs: Tensor) -> Tensor:
        *graph, target = inputs
        nodes, _, _, _, globals_, *_ = model[1](*model[0](*graph))
        return F.mse_loss(nodes, target) + globals_.square().mean()

    blocks = nn.ModuleList(models.GraphBlock(how, residual=True) for how in ("sum", "mean"))
    add("GraphNetwork", blocks, (*GRAPHS, normal(5, 2)), node_regression, adam)

    def burgers_residual(model: nn.Module, t: Tensor, x: Tensor) -> Tensor:
        u = model(torch.cat([t, x], 1))
        u_t, u_x = torch.autograd.grad(u.sum(), (t, x), create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        return (u_t + u * u_x - 0.1 * u_xx).square().mean()

    add("PINN", models.mlp(2, 8, 1), (normal(19, 1), normal(19, 1)), burgers_residual, adam)


def record_all(record: Recorder) -> None:
    optimizers(record)
    whole_models(record)
