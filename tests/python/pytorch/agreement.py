"""Compares a converted module with its original, in results and in gradients."""

import glia
import numpy as np
import torch
from glia._torch.calls import is_array, leaves, with_arrays


def arrays(tree):
    return [leaf for _, leaf in leaves(tree) if is_array(leaf)]


def real(x):
    if isinstance(x, torch.Tensor):
        return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
    return glia.to_interleaved(x) if isinstance(x, glia.ComplexTensor) else x


def assert_close(actual, expected, what="", scale=0.0):
    """Within a tolerance relative to the largest element, or to `scale`."""
    expected = real(expected).detach().numpy()
    actual = np.asarray(real(actual))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    tolerance = 1e-9 if expected.dtype == np.float64 else 2e-4
    scale = max(scale, np.abs(expected.astype(float)).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=what)


def assert_agrees(model, module, *args, **kwargs):
    """The results, and the gradients by the parameters and by the real inputs."""
    given = [x.detach().requires_grad_(x.is_floating_point()) for x in arrays((args, kwargs))]
    own = [glia.tensor(x.detach().numpy()) for x in given]
    own = [glia.watch(a) if b.requires_grad else a for a, b in zip(own, given, strict=True)]
    results = []
    for function, inputs in (model, own), (module, given):
        positional, named = with_arrays((args, kwargs), iter(inputs))
        results.append([real(y) for y in arrays(function(*positional, **named))])
    pairs = list(zip(*results, strict=True))
    for place, (actual, expected) in enumerate(pairs):
        assert_close(actual, expected, f"result {place}")

    pairs = [(a, b, torch.randn_like(b)) for a, b in pairs if b.requires_grad]
    parameters = dict(model.named_parameters())
    targets = {name: (parameters[name], p) for name, p in module.named_parameters()}
    targets |= {f"input {i}": pair for i, pair in enumerate(zip(own, given, strict=True))}
    targets = {name: pair for name, pair in targets.items() if pair[1].requires_grad}
    loss = sum(glia.sum(y * glia.tensor(weight.numpy())) for y, _, weight in pairs)
    gradients = glia.grad(loss, [x for x, _ in targets.values()])
    expected = torch.autograd.grad(
        sum((y * weight).sum() for _, y, weight in pairs),
        [x for _, x in targets.values()],
        materialize_grads=True,
    )
    # A gradient that is zero in theory, such as that of a key's bias, is all rounding.
    scale = 1e-2 * max(float(each.abs().max()) for each in expected)
    for name, actual, wanted in zip(targets, gradients, expected, strict=True):
        assert_close(actual, wanted, f"the gradient by {name}", scale)
