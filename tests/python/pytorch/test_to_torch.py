import copy

import glia
import numpy as np
import pytest
import torch
from agreement import assert_close
from torch import nn


def network():
    glia.manual_seed(0)
    layers = glia.nn.Linear(3, 4), glia.nn.Tanh(), glia.nn.Linear(4, 2)
    return glia.nn.Sequential(*layers).to("float64")


def twin_of(wrapped):
    twin = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double()
    twin.load_state_dict(wrapped.state_dict(), strict=True)
    return twin


def test_derivatives_up_to_the_third_pass_pytorchs_checks():
    wrapped = glia.to_torch(network())
    names = [name for name, _ in wrapped.named_parameters()]

    def call(x, *weights):
        return torch.func.functional_call(wrapped, dict(zip(names, weights, strict=True)), x)

    inputs = [torch.randn(2, 3, dtype=torch.float64), *wrapped.parameters()]
    inputs = [x.detach().clone().requires_grad_() for x in inputs]
    assert torch.autograd.gradcheck(call, inputs)
    assert torch.autograd.gradgradcheck(call, inputs)

    def slope(x):
        return torch.autograd.grad(wrapped(x).sum(), x, create_graph=True)

    assert torch.autograd.gradgradcheck(slope, inputs[0])


def test_torch_optim_trains_a_copy_as_it_does_pytorchs_own():
    model = network()
    before = model[0].weight.numpy().copy()
    wrapped = glia.to_torch(model)
    twin, x = twin_of(wrapped), torch.randn(8, 3, dtype=torch.float64, requires_grad=True)
    for each in wrapped, twin:
        each.get_parameter("2.bias").requires_grad_(False)
        adam = torch.optim.Adam(each.parameters(), lr=0.05)
        for _ in range(4):
            adam.zero_grad()
            (slope,) = torch.autograd.grad(each(x).sum(), x, create_graph=True)
            (slope.square().sum() + each(2 * x).square().sum()).backward()
            adam.step()
    torch.testing.assert_close(wrapped.state_dict(), twin.state_dict())
    assert np.array_equal(model[0].weight, before)
    model.load_state_dict(wrapped.state_dict())
    assert_close(model(x.detach()), twin(x))


def test_the_normalisation_is_inside():
    x = np.random.default_rng(0).normal(300, 20, (64, 3))
    model = network().with_signature({"x": [3]}, {"y": [2]}, normalize="standard")
    glia.train(model, {"x": x, "y": 1e3 * x[:, :2]}, epochs=1, progress=False)
    given = torch.tensor(x[:4], requires_grad=True)
    result = glia.to_torch(model)(given)
    points = glia.watch(glia.tensor(x[:4]))
    assert result.min() > 1e5
    assert_close(model(points), result)
    assert_close(glia.grad(model(points).sum(), points), *torch.autograd.grad(result.sum(), given))


def test_modes_and_running_statistics():
    wrapped, twin = glia.to_torch(glia.nn.BatchNorm(3)), nn.BatchNorm1d(3)
    x = torch.randn(6, 3)
    for mode in True, True, False:
        torch.testing.assert_close(wrapped.train(mode)(x), twin.train(mode)(x))
        torch.testing.assert_close(wrapped.state_dict(), twin.state_dict())


def test_the_gradient_has_the_draws_of_its_own_call():
    wrapped = glia.to_torch(glia.nn.Dropout(0.5))
    x = torch.ones(100, requires_grad=True)
    first, second = wrapped(x), wrapped(x)
    assert not torch.equal(first, second)
    assert torch.equal(*torch.autograd.grad(first.sum(), x), first)


def test_nested_complex_and_integer_values():
    class Mixed(glia.nn.Module):
        def forward(self, fields, *, index):
            z = fields["z"] * fields["z"]
            return {"z": z, "picked": z.real[index], "index": index + 1, "fixed": z.imag.detach()}

    z = torch.randn(3, dtype=torch.complex128, requires_grad=True)
    wrapped, index = glia.to_torch(Mixed()), torch.tensor([2, 0])
    result = wrapped({"z": z}, index=index)
    torch.testing.assert_close(result["z"], z * z)
    assert result["index"].tolist() == [3, 1]
    assert not torch.autograd.grad(result["fixed"].sum(), z)[0].any()
    assert torch.autograd.gradcheck(lambda z: (*wrapped({"z": z}, index=index).values(),)[:2], z)


def test_it_converts_and_copies_as_any_module():
    wrapped = glia.to_torch(network())
    single, x = copy.deepcopy(wrapped).float(), torch.randn(2, 3)
    torch.testing.assert_close(single(x), twin_of(wrapped).float()(x))
    with torch.no_grad():
        assert wrapped(x.double()).dtype == torch.float64
    with pytest.raises(TypeError, match=r"takes a glia\.nn\.Module"):
        glia.to_torch(wrapped)
