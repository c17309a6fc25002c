"""What PyTorch's own samples leave out: kinks, ties, tails, integers and second derivatives."""

import math

import glia
import numpy as np
import pytest
import torch
from torch import special
from torch.nn import functional as F


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def of(*rows):
    return [torch.tensor(row, dtype=torch.float64) for row in rows]


def check(function, inputs, orders=2, atol=1e-12, example=None, axes=(), jumps=()):
    """`function` gives a dict. Derivatives are compared wherever PyTorch's are finite.

    The results in `jumps` lack a second derivative at some point, so theirs need only be finite.
    """
    dynamic_axes = {0: axes} if axes else {}
    model = glia.from_torch(Function(function), tuple(example or inputs), dynamic_axes=dynamic_axes)
    theirs = [x.clone().requires_grad_(orders > 0) for x in inputs]
    ours = [glia.tensor(x.numpy()) for x in inputs]
    ours = glia.watch(ours) if orders else ours
    results = model(*ours)
    for name, expected in function(*theirs).items():
        actual = results[name]
        assert actual.dtype == str(expected.dtype).removeprefix("torch."), name
        np.testing.assert_allclose(actual.numpy(), expected.detach(), 1e-9, atol, err_msg=name)
        actual, expected = [actual], [expected]
        for order in range(1, orders + 1):
            pairs = [(a, e) for a, e in zip(actual, expected, strict=True) if e.requires_grad]
            if not pairs:
                break
            weights = [torch.rand_like(e) + 1 for _, e in pairs]
            loss = sum((e * w).sum() for (_, e), w in zip(pairs, weights, strict=True))
            expected = torch.autograd.grad(loss, theirs, create_graph=True, materialize_grads=True)
            loss = sum((a * w.numpy()).sum() for (a, _), w in zip(pairs, weights, strict=True))
            actual = glia.grad(loss + 0 * ours[0].sum(), ours)
            for a, e in zip(actual, expected, strict=True):
                finite = e.isfinite().numpy()
                assert np.isfinite(a.numpy()[finite]).all(), f"{name}, {order}"
                if order == 2 and name in jumps:
                    continue
                np.testing.assert_allclose(
                    a.numpy()[finite], e.detach()[finite], 1e-8, 1e-10, err_msg=f"{name}, {order}"
                )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_kinks_of_activations():
    def all_of(x):
        names = "relu relu6 elu selu celu leaky_relu hardtanh hardswish hardshrink softshrink"
        names += " softplus logsigmoid softsign mish silu gelu tanhshrink"
        return {name: getattr(F, name)(x) for name in names.split()} | {
            "abs": x.abs(),
            "clamp": x.clamp(-1, 3),
            "clamp_min": x.clamp(min=0),
            "clamp_max": x.clamp_max(0.5),
            "elu2": F.elu(x, 2),
            "celu2": F.celu(x, 0.5),
            "threshold": F.threshold(x, 1, 7),
            "sinc": x.sinc(),
            "fmod": x.fmod(2),
            "powers": x**0 + x**1 + x**2 + x**3 + x**4,
        }

    points = of([-800, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 20, 21, 800])
    check(all_of, points, jumps={"softplus", "elu", "elu2", "selu", "celu", "celu2"})


def test_ties_of_two_operands():
    def all_of(a, b):
        names = "maximum minimum fmax fmin logaddexp logaddexp2 copysign clamp_min clamp_max"
        return {name: getattr(torch, name)(a, b) for name in names.split()} | {
            "clamp": a.clamp(b, b * b),
            "xlogy": torch.xlogy(a, b.abs() + 1),
            "pow": a.abs() ** b.abs(),
        }

    check(all_of, of([0, 1, 1, 0, -2, 2, 4, 900], [0, 1, 2, 1, -2, 2, 2, -900]))


def test_ties_and_zeros_in_reductions():
    def all_of(x):
        norms = {f"norm{p}": torch.linalg.vector_norm(x, p, 1) for p in (0.5, 1, 2, 3, math.inf)}
        return norms | {
            "max": x.max(1).values,
            "min": x.min(1).indices,
            "amax": x.amax(1),
            "all": x.max(),
            "median": x.median(),
            "medians": x.median(1).values,
            "mode": x.mode(1).values,
            "sort": x.sort(stable=True, dim=1, descending=True).values,
            "cummax": x.cummax(1).values,
            "cummin": x.cummin(0).indices,
            "logcumsumexp": x.logcumsumexp(0),
            "prod": x.prod(1),
            "cumprod": x.cumprod(1),
            "std": x.std(1),
        }

    check(all_of, of([[0, 0, 0, 0], [2, -2, 2, 1], [1, 0, 3, 3], [1, 1, 1, 1]]), orders=1)


def test_special_functions_keep_their_relative_accuracy():
    def all_of(x):
        names = "erfc erfcx log_ndtr gammaln digamma i0 i0e i1 i1e"
        return {name: getattr(special, name)(x) for name in names.split()} | {
            "tetragamma": special.polygamma(2, x),
            "ndtri": special.ndtri(special.erfc(x.abs() + 1) / 2),
        }

    points = [-25.3, -7.6, -2.2, -0.7, -1e-3, 1e-8, 0.3, 1.99, 2.01, 5, 11.9, 12.1, 19.9, 20.1, 26]
    check(all_of, of(points), orders=0, atol=0)


def test_infinities_and_nan():
    def all_of(a, b):
        names = "fmax fmin logaddexp hypot copysign fmod remainder xlogy heaviside"
        unary = "sign signbit isinf nan_to_num erfc lgamma trunc"
        return (
            {name: getattr(torch, name)(a, b) for name in names.split()}
            | {name: getattr(torch, name)(a) for name in unary.split()}
            | {"clamp": a.clamp(-1, 1), "cummax": a.cummax(0).values, "median": a.nanmedian()}
        )

    values = of([-math.inf, -1.5, -0.0, 0, 2, math.inf, math.nan])[0]
    check(all_of, list(torch.cartesian_prod(values, values).T.contiguous()), orders=0)


def test_integers_and_promotion():
    def all_of(a, b, flags):
        return {
            "trunc": torch.div(a, b, rounding_mode="trunc"),
            "floor": a // b,
            "fmod": a.fmod(b),
            "mod": a % b,
            "true": a.double() / b,
            "power": 3 ** a.abs() + b**2 + b**a,
            "bits": (a & b) + (a | 5) * (a ^ b) + ~a + (a << 3) + (a >> 1),
            "flags": (flags + flags) * ~flags | (a > 0.5),
            "count": flags.sum() + flags.cumsum(0) + flags.max() + flags.float().argmax(),
            "choice": torch.where(flags, a, 0.5) + a.clamp(-2, 2),
            "isin": torch.isin(a, b),
        }

    a, b = torch.tensor([-7, 7, -8, 0, 39]), torch.tensor([2, -1, -3, 7, 1], dtype=torch.int32)
    check(all_of, [a, b, a > 0], orders=0)


def test_a_spectral_layer_at_another_size():
    def layer(x, weight):
        spectrum = torch.fft.fftshift(torch.fft.rfftn(x, dim=(-2, -1), norm="forward"), dim=-2)
        mixed = torch.einsum("bixy,io->boxy", spectrum, torch.view_as_complex(weight))
        mixed = mixed * torch.exp(1j * mixed.real) / (2 + mixed.abs()) + mixed.conj() ** 2
        return {"field": torch.fft.irfftn(mixed, s=x.shape[-2:], dim=(-2, -1), norm="forward")}

    weight = torch.randn(2, 3, 2, dtype=torch.float64)
    small, large = (
        torch.randn(shape, dtype=torch.float64) for shape in [(2, 2, 6, 8), (3, 2, 7, 9)]
    )
    check(layer, [large, weight], example=[small, weight], axes=[0, 2, 3])


def test_reductions_along_a_dynamic_axis():
    def all_of(x):
        return {
            "var": x.var(0, correction=0.5) + x.std(0) + x.mean(0) + x.norm(3, 0),
            "order": x.median(0).values + x.topk(2, 0).values.sum(0) + x.mode(0).values,
            "running": x.cummax(0).values + x.logcumsumexp(0) + x.softmax(0),
            "pairs": F.pdist(x),
        }

    small, large = (torch.randn(rows, 3, dtype=torch.float64) for rows in (4, 7))
    check(all_of, [large], orders=1, example=[small], axes=[0])


def test_matrix_exp_of_small_and_large_matrices():
    scales = torch.tensor([0, 0.01, 1, 5]).reshape(4, 1, 1)
    check(lambda a: {"exp": a.matrix_exp()}, [torch.randn(4, 3, 3, dtype=torch.float64) * scales])


def test_qr_has_the_signs_of_pytorch_also_for_triangular_matrices():
    a = torch.randn(4, 4, dtype=torch.float64)
    matrices = torch.stack([a, a.triu(), a.tril(), -torch.eye(4), torch.eye(4).flip(0)])
    check(lambda a: dict(zip("qr", torch.linalg.qr(a), strict=True)), [matrices], orders=1)


def test_pinv_has_derivatives_where_singular_values_repeat():
    check(lambda a: {"pinv": torch.linalg.pinv(a)}, [2 * torch.eye(4, 3, dtype=torch.float64)])
