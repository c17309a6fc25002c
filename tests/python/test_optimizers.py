import copy
import inspect
import pickle

import glia
import numpy as np
import pytest
from glia import nn, optim

X = np.linspace(-1, 1, 16, dtype=np.float32).reshape(8, 2)
Y = X @ np.float32([[2], [-1]]) + 1
FIRST_ORDER = [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop, optim.Adagrad, optim.Muon]


def loss_of(model):
    return ((model(X) - Y) ** 2).mean()


def step(model, optimizer):
    loss = loss_of(model)
    optimizer.step(glia.grad(loss, optimizer.parameters()))
    return loss


@pytest.mark.parametrize("kind", [*FIRST_ORDER, optim.LBFGS, optim.Broyden])
def test_the_keywords_and_defaults_are_those_of_the_library(kind):
    weights = [glia.Parameter([1.0])]
    config = glia._native.Optimizer(kind._type, weights, []).config()
    assert kind(weights)._handle().config() == config
    assert set(inspect.signature(kind).parameters) - {"params"} == set(config) - {"type"}


@pytest.mark.parametrize("kind", FIRST_ORDER)
def test_a_compiled_step_equals_an_eager_one(kind):
    models = [model := nn.Linear(2, 1), model.clone()]
    eager, other = (kind(m.parameters(), lr=0.05) for m in models)
    compiled = glia.compile(lambda: step(models[1], other))
    losses = [(step(model, eager).item(), compiled().item()) for _ in range(5)]
    np.testing.assert_allclose(*zip(*losses, strict=True), rtol=1e-5)
    assert losses[-1][0] < losses[0][0]
    assert other.step_count == 5


def test_groups_rates_and_schedules_reach_a_compiled_step():
    a, b = glia.Parameter(0.0), glia.Parameter(0.0)
    optimizer = optim.SGD([a, {"params": b, "lr": 10}], lr=1)
    descend = glia.compile(lambda: optimizer.step([-1.0, -1.0]))
    descend()
    optimizer.lr = 2
    descend()
    assert (a.item(), b.item(), optimizer.group_lr(1)) == (3, 20, 10)
    optimizer.schedule = optim.Schedule.exponential(0.5)
    descend()
    assert (a.item(), b.item(), optimizer.lr) == (3.5, 22.5, 0.25)
    optimizer.schedule = lambda lr, t: t
    descend()
    descend()
    assert a.item() == 3.5 + 3 + 4


def test_schedules():
    schedule = optim.Schedule.warmup(2, optim.Schedule.step(1, 0.5).by_epoch(2))
    for each in schedule, pickle.loads(pickle.dumps(schedule)):
        assert [each(8, t) for t in range(6)] == pytest.approx([4, 8, 8, 8, 4, 4])
    assert optim.Schedule({"type": "cosine", "t_max": 4})(1, 2) == pytest.approx(0.5)


@pytest.mark.parametrize("kind", [optim.LBFGS, optim.Broyden])
def test_an_objective_may_be_eager_or_compiled(kind):
    def with_gradients():
        loss = loss_of(model)
        return loss, glia.grad(loss, model.parameters())

    def alone():
        return loss_of(model)

    for objective in alone, glia.compile(with_gradients):
        model = nn.Linear(2, 1)
        first = loss_of(model).item()
        assert kind(model.parameters()).step(objective).item() == pytest.approx(first)
        assert loss_of(model).item() < 1e-8


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_both_goes_on_alike(duplicate):
    model = nn.mlp([2, 4, 1], nn.Tanh())
    groups = [{"params": model[0].parameters(), "weight_decay": 0.5}, *model[2].parameters()]
    optimizer = optim.AdamW(groups, lr=0.1)
    optimizer.schedule = optim.Schedule.cosine(10)
    step(model, optimizer)
    twin_optimizer, twin = duplicate((optimizer, model))
    assert [p.id for p in twin_optimizer.parameters()] == [p.id for p in twin.parameters()]
    expected = [step(model, optimizer).item() for _ in range(3)]
    assert [step(twin, twin_optimizer).item() for _ in range(3)] == expected


def test_clipping_accumulating_and_averaging():
    assert optim.grad_norm([[3.0], [4.0]]).item() == 5
    assert [g.item() for g in optim.clip_grad_norm([3.0, 4.0], 1)] == pytest.approx([0.6, 0.8])

    model = nn.Linear(1, 1, bias=False)
    sums = optim.GradientAccumulator(model.parameters())
    average = optim.WeightAverage(model, decay=1)
    for value, weight in (1.0, 3), (5.0, 1):
        sums.add([[[value]]], weight)
        model.weight.assign([[value]])
        average.update()
    assert sums.take()[0].item() == 2
    with average.applied():
        assert model.weight.item() == 3
    assert model.weight.item() == 5
    twin, twin_average = pickle.loads(pickle.dumps((model, average)))
    twin_average.apply()
    assert (twin.weight.item(), model.weight.item()) == (3, 5)


def test_misuse_is_refused():
    model = nn.Linear(2, 1)
    optimizer = optim.Adam(model.parameters())
    for error, action in [
        (TypeError, lambda: optim.Adam([glia.tensor(1.0)])),
        (TypeError, lambda: optimizer.step(model.parameters())),
        (TypeError, lambda: optimizer.step(loss_of(model))),
        (TypeError, lambda: optimizer.step(lambda: 1.0)),
        (ZeroDivisionError, lambda: optimizer.step(lambda: 1 / 0)),
        (AttributeError, lambda: setattr(optimizer, "eps", 1)),
        (glia.Error, lambda: optimizer.step([])),
        (glia.Error, lambda: optimizer.group_lr(3)),
        (glia.Error, lambda: optim.Adam(model.parameters(), lr=-1)),
        (glia.Error, lambda: optim.Adam([{"params": model.parameters(), "rate": 1}])),
    ]:
        with pytest.raises(error):
            action()
    assert optimizer.step_count == 0


def test_gradients_by_other_parameters_are_refused():
    old, new = nn.Linear(2, 1), nn.Linear(2, 1)
    optimizer, sums = optim.SGD(old.parameters(), lr=1), optim.GradientAccumulator(new.parameters())
    gradients = glia.grad(loss_of(new), new.parameters())
    sums.add(gradients)
    for given in (gradients, optim.clip_grad_norm(gradients, 1), sums.take()):
        with pytest.raises(glia.Error, match="another parameter"):
            optimizer.step(given)
    expected = (old.bias - gradients[1]).tolist()
    optimizer.step(list(gradients))
    assert old.bias.tolist() == expected
