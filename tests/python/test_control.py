import glia
import numpy as np
import pytest
from numpy.testing import assert_allclose


def test_scan_carries_a_tree_and_stacks():
    def body(state, entry):
        total = state["total"] + entry
        return {"count": state["count"] + 1, "total": total}, total

    x = glia.watch([1.0, 2.0, 3.0])
    last, sums = glia.scan(body, {"total": 0.0, "count": 0}, x, reverse=True)
    assert (last["count"].item(), sums.tolist()) == (3, [6, 5, 3])
    assert glia.grad(sums.sum(), x).tolist() == [1, 2, 3]


def test_scan_tells_a_pair_of_states_from_a_state_and_a_result():
    assert [n.item() for n in glia.scan(lambda s: [s[1], s[0] + s[1]], (0, 1), 10)] == [55, 89]
    assert glia.scan(lambda s: (s * 2, s), 1, 3)[1].tolist() == [1, 2, 4]


def test_while_loop_and_cond():
    def step(state):
        n, count = state
        return glia.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    collatz = glia.compile(lambda n: glia.while_loop(lambda s: s[0] > 1, step, (n, 0))[1])
    assert [collatz(glia.tensor(n)).item() for n in (6, 27)] == [8, 111]


def test_vmap_maps_every_tensor():
    a, b = np.arange(12.0).reshape(2, 2, 3)
    result = glia.vmap(lambda pair, scale: {"dot": pair[0] @ pair[1] * scale})((a, b), scale=2)
    assert_allclose(result["dot"], 2 * (a * b).sum(1))


def test_solvers_are_differentiable():
    rate = glia.watch(np.array([[2.0]]))
    end = glia.odeint(lambda t, y: -rate * y, np.ones((1, 1)), [0, 1])[-1]
    assert_allclose(glia.grad(end, rate), [[-np.exp(-2)]], rtol=1e-4)
    root = glia.find_root(lambda x: x * x - rate, np.ones((1, 1)))
    assert_allclose(glia.grad(root, rate), [[8**-0.5]])
    assert_allclose(glia.fixed_point(lambda x: (x + rate / x) / 2, np.ones((1, 1))), root)


def traced_cond(a, b):
    return glia.compile(lambda x: glia.cond(x > 0, lambda: a, lambda: b))(glia.ones(()))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda: glia.scan(lambda s: (s, s, s), 0.0, 2), ValueError),
        (lambda: glia.scan(lambda s: None, 0.0, 2), ValueError),
        (lambda: glia.scan(lambda s: 1 / 0, 0.0, 2), ZeroDivisionError),
        (lambda: traced_cond({"a": 1}, {"b": 1}), ValueError),
        (lambda: traced_cond((1, "a"), (1, "b")), ValueError),
        (lambda: glia.while_loop(lambda s: True, lambda s: s + 1, 0, max_steps=3), ValueError),
        (lambda: glia.vmap(lambda x: x.item())(glia.ones(2)), ValueError),
        (lambda: glia.odeint(lambda t, y: -y, [[1.0]], [1e9, 1e9 + 1]), ValueError),
        (lambda: glia.odeint(lambda t, y: None, [[1.0]], [0, 1]), TypeError),
    ],
)
def test_faulty_functions(function, error):
    with pytest.raises(error):
        function()


def test_a_float_in_the_state_follows_the_tensors():
    assert glia.scan(lambda total, x: total + x, 0.1, np.array([0.2])).item() == 0.1 + 0.2
