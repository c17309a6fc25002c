import glia
import numpy as np
import pytest
from numpy.testing import assert_allclose


def test_a_gradient_has_the_form_of_its_targets():
    weight = glia.Parameter([1.0, 2.0])
    tree = {"x": [glia.watch(3.0), glia.watch(4.0)], "weight": weight}
    gradients = glia.grad((weight * tree["x"][0]).sum(), tree)
    assert [g.item() for g in gradients["x"]] == [3, 0]
    assert gradients["weight"].tolist() == [3, 3]


def test_derivatives_of_higher_order():
    points = np.array([[0.5, 1.0], [2.0, 3.0]])
    x = glia.watch(points)
    y = glia.sin(x).sum(1)
    assert_allclose(glia.grad(glia.grad(y.sum(), x).sum(), x), -np.sin(points))
    assert_allclose(glia.jacobian(y, x), np.cos(points))
    assert_allclose(glia.laplacian(y, x), -np.sin(points).sum(1))
    assert_allclose(glia.diagonal(glia.hessian(y, x)), -np.sin(points))
    assert_allclose(glia.full_jacobian(y, x).sum(0), np.cos(points))
    assert_allclose(glia.full_hessian(y[0], x)[0, 1, 0, 1], -np.sin(1))


def test_directions_are_matched_by_name():
    x = glia.watch({"a": glia.tensor(2.0), "b": glia.tensor(3.0)})
    y = {"product": x["a"] * x["b"], "a": x["a"] * 1}
    assert glia.jvp(y, x, {"b": 0, "a": 1})["product"].item() == 3
    assert glia.vjp(y, x, {"a": 10, "product": 1})["a"].item() == 13
    with pytest.raises(ValueError, match="one direction for each"):
        glia.vjp(y, x, {"a": 1})


def test_the_gradient_by_a_complex_tensor_has_both_parts():
    z = glia.watch(glia.tensor([3 + 4j]))
    assert glia.grad(abs(z).sum(), z).item() == pytest.approx(0.6 + 0.8j)


def test_zeros_never_hide_a_mistake():
    x = glia.watch(1.0)
    assert glia.has_history(x * 2) and not glia.has_history(x.detach())
    with pytest.raises(glia.Error):
        glia.grad(x.detach() * 2, x)
    with pytest.raises(glia.Error):
        glia.grad(x * 2, np.float32([1]))
    with pytest.raises(TypeError, match="holds no tensors"):
        glia.grad(x * 2, 1.0)


def test_custom_rules():
    scaled = glia.custom_vjp(
        lambda x, y, n: x * y * n, lambda inputs, _, g: (g * inputs[2], None, None)
    )
    x, y = glia.watch([glia.tensor(2.0), glia.tensor(3.0)])
    assert [g.item() for g in glia.grad(scaled(x, y, 7), [x, y])] == [7, 0]
    rounded = glia.custom_jvp(glia.round, lambda inputs, _, tangents: 5 * tangents[0])
    assert glia.grad(rounded(x), x).item() == 5


def test_a_host_call_runs_numpy_in_every_call():
    def cube_root(x):
        return glia.host_call(lambda values: np.cbrt(values.numpy()), [x], x)

    root = glia.custom_vjp(cube_root, lambda _, y, gradient: gradient / (3 * y * y))

    @glia.compile
    def slope(x):
        x = glia.watch(x)
        return glia.grad(root(x), x)

    assert_allclose([slope(glia.tensor(x)).item() for x in (1.0, 8.0)], [1 / 3, 1 / 12], rtol=1e-6)


def test_recompute_changes_nothing():
    block = glia.recompute(lambda x, *, power: {"y": x**power, "power": power})
    x = glia.watch(2.0)
    result = block(x, power=3)
    assert result["power"] == 3 and glia.grad(result["y"], x).item() == 12
