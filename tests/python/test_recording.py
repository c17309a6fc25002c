import math

import glia
import numpy as np
import pytest
from glia import _native
from glia._recording import Port, record


def recorded(function, dynamic=("batch",)):
    """The function of a [3, 4] tensor, as the library replays it."""
    port = Port("x", "float32", (3, 4), dict(enumerate(dynamic)))
    graph = record(lambda inputs: {"y": function(*inputs)}, [port], {})
    config = {"type": "recorded", "graph": {**graph, "parameters": [], "buffers": []}}
    module = _native.restore_module(config, {}, [])
    return lambda x: module.call([x])[0]


def running_sums(x):
    return glia.scan(lambda total, row: (total + row * x.shape[0],) * 2, x[0] * 0, x)[1]


def forces(x):
    x = glia.watch(x)
    return -glia.grad(glia.sum(glia.sin(x) ** 2), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.reshape(x.shape[0] * x.shape[1]) / x.shape[0],
        lambda x: x * x.shape[1] ** -0.5 + glia.arange(x.shape[1]) % 2,
        lambda x: glia.concat([x[:, ::-1], glia.zeros((len(x.shape), x.shape[1]))]),
        lambda x: x[: math.ceil(x.shape[0] / 2), -1] + x[x.shape[0] // 2, 1:].sum(),
        lambda x: glia.where(x > 0, x, -math.inf) * np.float32(2) + np.array([[True]]),
        lambda x: abs(glia.fft.rfft(x) * 1j),
        lambda x: glia.vmap(lambda row: row @ row)(x),
        lambda x: glia.cond(x.sum() > 0, lambda: x * 2, lambda: -x),
        lambda x: glia.odeint(lambda t, y: -y * x, x, glia.tensor([0.0, 0.1]))[-1],
        lambda x: glia.compile(lambda y: y + y.shape[0])(x),
        running_sums,
        forces,
    ],
)
def test_a_graph_gives_what_the_function_does_at_any_size(function):
    replay = recorded(function, ("batch", "width"))
    for shape in [(3, 4), (1, 2), (6, 5)]:
        x = glia.randn(shape)
        np.testing.assert_array_equal(replay(x), function(x))


def test_a_branch_on_a_size_holds_only_where_it_goes_the_same_way():
    replay = recorded(lambda x: x + 1 if x.shape[0] > 2 else x)
    assert replay(glia.zeros((9, 4))).sum().item() == 36
    with pytest.raises(glia.InputError, match=r"test_recording.py:\d+ takes another branch"):
        replay(glia.zeros((2, 4)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / math.sqrt(x.shape[0]),
        lambda x: sum(x[i] for i in range(x.shape[0])),
        lambda x: x / len(x),
        lambda x: glia.stack(list(x)),
        lambda x: x * float(glia.arange(x.shape[0]).sum()),
        lambda x: x * np.asarray(glia.ones_like(x)).sum(),
    ],
)
def test_a_size_that_python_has_used_is_never_kept_silently(function):
    with pytest.raises(glia.Error):
        recorded(function)(glia.ones((5, 4)))


def test_python_code_that_runs_later_is_refused():
    doubled = glia.custom_vjp(lambda x: x, lambda inputs, outputs, gradient: 2 * gradient)
    with pytest.raises(glia.Error, match="custom_vjp, whose Python code no file holds"):
        recorded(doubled)
