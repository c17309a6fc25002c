"""The functions of include/glia/ops/ and autodiff.hpp, but for the spatial ones."""

import operator
from collections.abc import Callable
from functools import partial

import torch
from recorder import Draw, Recorder, booleans, given, integers, normal, uniform, whole_floats
from torch import Tensor
from torch.nn import functional as F

# A whole AVX-512 vector of float32 and a remainder.
LENGTH = 19


def safe_divide(a: Tensor | float, b: Tensor) -> Tensor:
    return torch.where(b == 0, 0, a / torch.where(b == 0, 1, b))


def unary(record: Recorder) -> None:
    add = record.function
    wide = uniform(-7, 7, LENGTH)
    domains: dict[str, Draw] = {
        "neg abs sign round ceil floor square exp expm1 sin cos atan sinh cosh tanh asinh": wide,
        "reciprocal sqrt rsqrt log log1p": uniform(0.2, 5, LENGTH),
        "tan asin acos atanh erfinv": uniform(-0.95, 0.95, LENGTH),
        "acosh": uniform(1.1, 9, LENGTH),
        "erf": normal(LENGTH),
    }
    for names, domain in domains.items():
        for name in names.split():
            add(name, getattr(torch, name), domain)
    for name in ("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "sigmoid"):
        add(name, getattr(F, name), wide)
    add("softplus", F.softplus, wide)
    add("softsign", F.softsign, wide)
    add("log_sigmoid", F.logsigmoid, wide)
    add("relu1", F.hardtanh, normal(LENGTH))
    add("gelu_tanh", partial(F.gelu, approximate="tanh"), wide)
    add("leaky_relu.slope", partial(F.leaky_relu, negative_slope=0.3), wide)
    add("elu.alpha", partial(F.elu, alpha=0.4), wide)
    add("softplus.beta", partial(F.softplus, beta=2.5), wide)
    add("relu.zeros", F.relu, whole_floats(LENGTH))
    add("abs.zeros", torch.abs, whole_floats(LENGTH))
    add("round.halves", torch.round, given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]))
    add("safe_reciprocal", partial(safe_divide, 1), whole_floats(LENGTH))
    add("isnan", lambda x: x.log().isnan(), whole_floats(LENGTH))
    add("isfinite", lambda x: x.log().isfinite(), whole_floats(LENGTH))
    add("logical_not", torch.logical_not, booleans(LENGTH))
    add("to.int32", lambda x: x.to(torch.int32), wide)
    add("to.bool", lambda x: x.bool(), whole_floats(LENGTH))
    add("to.bfloat16", lambda x: x.detach().bfloat16().double(), wide)


def binary(record: Recorder) -> None:
    add = record.function
    arithmetic: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "add": torch.add,
        "subtract": torch.sub,
        "multiply": torch.mul,
        "divide": torch.div,
        "floor_divide": partial(torch.div, rounding_mode="floor"),
        "mod": torch.remainder,
        "pow": torch.pow,
        "squared_difference": lambda a, b: (a - b).square(),
        "minimum": torch.minimum,
        "maximum": torch.maximum,
    }
    for name, f in arithmetic.items():
        # Both sides broadcast, and a number stands on either side.
        add(
            name,
            lambda a, b, f=f: (f(a, b), f(a, torch.tensor(1.5)), f(torch.tensor(1.5), b)),
            uniform(0.3 if name == "pow" else -3, 3, 2, 1, 5),
            given([[0.7], [-1.3], [2.1]]),
        )
    for name in ("add", "subtract", "multiply", "floor_divide", "mod", "minimum", "maximum"):
        add(f"{name}.integers", arithmetic[name], integers(-9, 9, 7), given([[4], [-3]]))
    for name in ("minimum", "maximum"):
        add(f"{name}.ties", arithmetic[name], whole_floats(LENGTH), whole_floats(LENGTH))
    add("pow.whole", lambda x: [x**n for n in (0, 1, 2, 3, -1, -2)], given([-1.5, -0.6, 0.8, 2.0]))
    add("pow.roots", lambda x: (x**0.5, x**-0.5), uniform(0.2, 5, LENGTH))
    add("safe_divide", safe_divide, normal(2, LENGTH), whole_floats(LENGTH))
    add("clamp", lambda x: x.clamp(-0.5, 0.8), normal(LENGTH))
    add("clamp.tensors", torch.clamp, normal(3, 5), uniform(-1, 0, 5), uniform(0, 1, 3, 1))
    add("lerp", torch.lerp, normal(3, 5), normal(5), uniform(0, 1, 3, 1))
    add("where", torch.where, booleans(3, 5), normal(5), normal(3, 1))
    add("where.number", lambda c, x: x.where(c, 2), booleans(9), normal(9))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        add(name, getattr(operator, name), whole_floats(3, 1), whole_floats(LENGTH))
    for name in ("logical_and", "logical_or", "logical_xor"):
        add(name, getattr(torch, name), booleans(2, LENGTH), booleans(LENGTH))


def creation(record: Recorder) -> None:
    add, x = record.function, normal(2, 3)
    add("full", lambda _: (torch.full((2, 3), 1.5), torch.zeros(4), torch.ones(1, 2)), x)
    add("full_like", lambda x: (torch.full_like(x, -2), torch.zeros_like(x), torch.ones_like(x)), x)
    add("scalar", lambda _: torch.tensor(0.1), x)
    add("arange", lambda _: torch.arange(LENGTH), x)
    add("linspace", lambda _: torch.linspace(-1, 2, LENGTH), x)
    add("eye", lambda _: torch.eye(3), x)
    add("one_hot", lambda labels: F.one_hot(labels, 4).int(), integers(0, 4, 2, 3))


def standardize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    deviation, mean = torch.std_mean(x, (0, 2), correction=0, keepdim=True)
    return (x - mean) / deviation, mean, deviation


def reductions(record: Recorder) -> None:
    add, x = record.function, normal(3, 2, 5)
    reducers: dict[str, Callable[..., Tensor]] = {
        "sum": torch.sum,
        "mean": torch.mean,
        "variance": torch.var,
        "min": torch.amin,
        "max": torch.amax,
        "norm": partial(torch.linalg.vector_norm, ord=2),
        "logsumexp": torch.logsumexp,
    }
    for name, f in reducers.items():
        add(
            name,
            lambda x, f=f: (
                f(x, dim=(0, 1, 2)),
                f(x, dim=-1),
                f(x, dim=0),
                f(x, dim=(0, 2), keepdim=True),
            ),
            x,
        )
    for name in ("argmin", "argmax"):
        f = getattr(torch, name)
        add(name, lambda x, f=f: (f(x), f(x, 0), f(x.flatten(1), 1)), whole_floats(3, 2, 5))
    add("variance.population", lambda x: x.var(1, correction=0), x)
    add("min.ties", lambda x: x.amin(1), whole_floats(2, LENGTH))
    add("max.ties", lambda x: x.amax(0), whole_floats(LENGTH, 2))
    add(
        "sum.integers", lambda x, flags: (x.sum(1), flags.sum()), integers(-9, 9, 3, 5), booleans(9)
    )
    add("min.booleans", lambda x: (x.all(1), x.any(1)), booleans(9, 2))
    add("standardize", standardize, x)
    add("unstandardize", lambda x, mean, std: x * std + mean, x, normal(2, 1), normal(2, 1))
    for name in ("softmax", "log_softmax"):
        f = getattr(torch, name)
        add(name, partial(f, dim=-1), normal(2, LENGTH))
        add(f"{name}.axis_beta", lambda x, f=f: f(0.7 * x, 0), x)


def shaping(record: Recorder) -> None:
    add, x = record.function, normal(2, 3, 4)
    add("reshape", lambda x: x.transpose(0, 1).reshape(4, -1), x)
    add("flatten", lambda x: (x.flatten(), x.flatten(0, 1)), x)
    add("unflatten", lambda x: x.unflatten(2, (-1, 2)), x)
    add("squeeze", lambda x: x.squeeze(1), normal(2, 1, 3))
    add("unsqueeze", lambda x: (x.unsqueeze(0), x.unsqueeze(-1)), normal(2, 3))
    add("permute", lambda x: x.permute(2, 0, 1), x)
    add("transpose", lambda x: (x.mT, x.transpose(0, 2)), x)
    add("move_axis", lambda x: x.movedim(0, -1), x)
    add("broadcast_to", lambda x: x.broadcast_to(2, 3, 4), normal(3, 1))
    add("slice", lambda x: (x[:, 1:], x[..., -3:9:2], x[:, 2:1]), x)
    add("select", lambda x: (x[1], x[:, -1]), x)
    add("flip", lambda x: x.flip(1), x)
    add("split", lambda x: x.split([1, 3], -1), x)
    add("chunk", lambda x: x.chunk(2, 2), x)
    add("unbind", lambda x: x.unbind(1), x)
    add("concat", lambda a, b: torch.cat([a, b, a], 1), normal(2, 3), normal(2, 1))
    add("stack", lambda a, b: torch.stack([a, b], -1), normal(2, 3), normal(2, 3))
    add("insert", lambda x, v: torch.cat([x[:, :1], v, x[:, 1:]], 1), x, normal(2, 2, 4))
    add("insert.entry", lambda x, v: torch.cat([x, v[None]]), x, normal(3, 4))
    add("update_slice", lambda x, v: x.slice_scatter(v, 2, 1, 3), x, normal(2, 3, 2))
    add("update_slice.entry", lambda x, v: x.select_scatter(v, 1, 2), x, normal(2, 4))
    add("pad", lambda x: F.pad(x, (0, 0, 1, 2), value=0.5), x)
    for mode in ("circular", "reflect", "replicate"):
        add(f"pad.{mode}", partial(F.pad, pad=(3, 2), mode=mode), normal(3, 4))
    add("to_flat", lambda a, b: torch.cat([a.T.flatten(), b]), normal(2, 3), normal(2))
    add("from_flat", lambda x: (x[:6].view(2, 3), x[6]), normal(7))


def indexing(record: Recorder) -> None:
    add, x = record.function, normal(2, 4, 3)
    repeated, values = given([3, 0, 3]), normal(2, 3, 3)
    add("index_select", lambda x, i: x.index_select(1, i), x, repeated)
    add("index_select.matrix", lambda x, i: x[i], normal(4, 3), integers(0, 4, 2, 3))
    add("index_add", lambda x, i, v: x.index_add(1, i, v), x, repeated, values)
    add("index_copy", lambda x, i, v: x.index_copy(1, i, v), x, given([3, 0, 2]), values)
    add("segment_sum", lambda v, i: torch.zeros(5, 4).index_add(0, i, v), normal(3, 4), repeated)
    add("gather", lambda x, i: x.gather(1, i), x, integers(0, 4, 2, 5, 3))
    add("gather.part", lambda x, i: x.gather(2, i), x, integers(0, 3, 1, 2, 2))
    add("scatter_add", lambda x, i, v: x.scatter_add(1, i, v), x, integers(0, 4, 2, 3, 3), values)
    distinct = given([[3, 0], [1, 2]])
    add("scatter", lambda x, i, v: x.scatter(1, i, v), normal(2, 4), distinct, normal(2, 2))


def products(record: Recorder) -> None:
    add = record.function
    add("matmul", torch.matmul, normal(7, 3), normal(3, LENGTH))
    add("matmul.dot", torch.matmul, normal(LENGTH), normal(LENGTH))
    add("matmul.matrix_vector", torch.matmul, normal(2, 3, 4), normal(4))
    add("matmul.vector_matrix", torch.matmul, normal(3), normal(2, 3, 4))
    add("matmul.broadcast", torch.matmul, normal(2, 1, 3, 4), normal(3, 4, 2))
    add("matmul.transposed", lambda a, b: a.mT @ b.mT, normal(2, 4, 3), normal(2, 5, 4))
    add("linear", F.linear, normal(2, 3, 4), normal(5, 4), normal(5))
    add("linear.no_bias", F.linear, normal(4), normal(5, 4))
    x, weight = normal(2, 3, 4), normal(5, 3)
    add("linear.axis", lambda x, w, b: F.linear(x.mT, w, b).mT, x, weight, normal(5))
    add("contract", partial(torch.einsum, "ijk,kli->jl"), x, normal(4, 3, 2))
    add("contract.batched", partial(torch.einsum, "bij,bki->bjk"), x, normal(2, 2, 3))


def norms(record: Recorder) -> None:
    add, rows, row = record.function, normal(3, LENGTH), normal(LENGTH)
    blocks, block = normal(2, 3, 4), normal(3, 4)
    add("layer_norm", lambda x, w, b: F.layer_norm(x, (LENGTH,), w, b), rows, row, row)
    add("layer_norm.plain", lambda x: F.layer_norm(x, (4,)), blocks)
    add("layer_norm.axes", lambda x, w: F.layer_norm(x, (3, 4), w, eps=0.1), blocks, block)
    add("rms_norm", lambda x, w, b: F.rms_norm(x, (LENGTH,), w, 1e-5) + b, rows, row, row)
    add("rms_norm.plain", lambda x: F.rms_norm(x, (4,), eps=1e-5), blocks)
    add("rms_norm.axes", lambda x, w: F.rms_norm(x, (3, 4), w, 0.1), blocks, block)


def attention(record: Recorder) -> None:
    add, attend = record.function, F.scaled_dot_product_attention
    unequal = normal(2, 2, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 2)
    small = normal(2, 3, 2), normal(2, 4, 2), normal(2, 4, 3)
    add("attention", attend, *unequal)
    add("attention.scale", partial(attend, scale=0.3), *small)
    add("attention.causal_unequal", partial(attend, is_causal=True), *small)
    add("attention.causal_long", lambda x: attend(x, x, x, is_causal=True), normal(150, 2))
    add("attention.padding_mask", attend, *unequal, booleans(2, 1, 1, 5))
    add("attention.added_mask", attend, *small, normal(3, 4))
    blind = given([[True, False, True, True], [False] * 4, [False, True, False, False]])
    add("attention.masked_row", attend, *small, blind)
    add(
        "attention.causal_and_mask",
        lambda q, k, v, mask: attend(q, k, v, mask & torch.ones(3, 4, dtype=torch.bool).tril()),
        *small,
        given([True, False, True, True]),
    )


def transforms(record: Recorder) -> None:
    def layer(x: Tensor, weight: Tensor) -> Tensor:
        return F.linear(x, weight).tanh()

    def jvp(x: Tensor, weight: Tensor, tangent: Tensor) -> Tensor:
        return torch.func.jvp(lambda x: layer(x, weight), (x,), (tangent,))[1]

    def vjp(x: Tensor, weight: Tensor, cotangent: Tensor) -> Tensor:
        return torch.func.vjp(lambda x: layer(x, weight), x)[1](cotangent)[0]

    add, x, weight = record.function, normal(2, 3), normal(4, 3, scale=0.5)
    add("jvp", jvp, x, weight, normal(2, 3))
    add("vjp", vjp, x, weight, normal(2, 4))
    add("jacobian", torch.func.vmap(torch.func.jacrev(layer), (0, None)), x, weight)
    add("detach", lambda x: x * x.detach(), x)


def record_all(record: Recorder) -> None:
    unary(record)
    binary(record)
    creation(record)
    reductions(record)
    shaping(record)
    indexing(record)
    products(record)
    norms(record)
    attention(record)
    transforms(record)
