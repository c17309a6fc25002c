import math

import glia
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(0.1, 0.9, (2, 3, 4))
Z, W = A + 1j * B, B - 2j * A
SPD = A @ A.T + np.eye(3)
IMAGE = RANDOM.standard_normal((2, 4, 6, 6))
ROWS = np.array([2, 0, 2])
PLACES = A.argsort(1)


def assert_same(result, expected):
    assert isinstance(result, glia.Tensor | glia.ComplexTensor)
    assert result.shape == np.shape(expected)
    assert_allclose(result.numpy(), expected, rtol=1e-10, atol=1e-12)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def combined(function, start, key, values):
    result = start.copy()
    function.at(result, key, values)
    return result


NUMPY_NAMES = """abs sign round ceil floor negative reciprocal square sqrt exp expm1 log log1p sin
cos tan sinh cosh tanh isnan isfinite logical_not sum mean prod min max argmin argmax any all sort
argsort tril triu diagonal diag angle conj"""


@pytest.mark.parametrize("name", NUMPY_NAMES.split())
def test_functions_of_one_tensor_with_numpys_name(name):
    assert_same(getattr(glia, name)(A), getattr(np, name)(A))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, z: z + W - 2 + 1j,
        lambda m, z: (1 - z) * W * B / (2 + 1j),
        lambda m, z: A[0] / z + W[:, :1] / z,
        lambda m, z: z**3 + z**-2 + z**0 + z**0.5 + 2**z + z**W,
        lambda m, z: z @ W.T + A @ z.T + z @ B.T,
        lambda m, z: m.einsum("ij,kj,kl->il", z, W, A),
        lambda m, z: m.exp(z) + m.log(z) + m.sqrt(-z) + abs(z) + m.angle(z) + z.conj(),
        lambda m, z: m.sum(z, 0) + m.mean(z) + m.cumsum(z, 0)[-1],
        lambda m, z: m.stack([z, A]).reshape(2, -1).T[::-1, [1]],
        lambda m, z: m.where(A > 0.5, z, 1) + (z == W) + (z != z),
        lambda m, z: m.fft.fft(z, 6, 0) + m.fft.ifft(z, 6, 0, "ortho"),
        lambda m, z: m.fft.fft2(z) + m.fft.ifftn(z) + m.fft.fftn(z.real) + m.fft.ifft2(z),
        lambda m, z: m.fft.rfft(z.real) + m.fft.rfft2(z.imag) + m.fft.rfftn(z.real),
        lambda m, z: m.fft.irfft(z) + m.fft.irfft2(z) + m.fft.irfftn(z),
        lambda m, z: m.fft.fftshift(z) + m.fft.ifftshift(z, 0),
    ],
)
def test_complex_tensors_agree_with_numpy(function):
    assert_same(function(glia, glia.tensor(Z)), function(np, Z))


CASES = [
    (lambda: glia.arange(2, 9, 3), [2, 5, 8]),
    (lambda: glia.arange(1, 0, -0.25), [1, 0.75, 0.5, 0.25]),
    (lambda: glia.linspace(0, 1, 5), np.linspace(0, 1, 5)),
    (lambda: glia.eye(2) + glia.full((2, 2), 2) + glia.scalar(1), np.eye(2) + 3),
    (lambda: glia.full(2, 1j, glia.complex64) + glia.ones_like(Z)[0, :2], [1 + 1j] * 2),
    (lambda: glia.sobol(2, 2), [[0, 0], [0.5, 0.5]]),
    (lambda: glia.meshgrid([A[0], B[:, 0]])[1], np.meshgrid(A[0], B[:, 0], indexing="ij")[1]),
    (
        lambda: glia.asin(A) + glia.acos(B) + glia.atan(A),
        np.arcsin(A) + np.arccos(B) + np.arctan(A),
    ),
    (lambda: glia.asinh(A) + glia.acosh(1 + A), np.arcsinh(A) + np.arccosh(1 + A)),
    (lambda: glia.atanh(A) + glia.atan2(A, B), np.arctanh(A) + np.arctan2(A, B)),
    (lambda: glia.erfinv(glia.erf(A)) * glia.rsqrt(A), A**0.5),
    (lambda: glia.clamp(A, 0.3) + glia.clamp(A, high=B), A.clip(0.3) + np.minimum(A, B)),
    (lambda: glia.clamp(ROWS, 1) + glia.maximum(ROWS, 1), [4, 2, 4]),
    (lambda: glia.lerp(A, B, 0.25) + glia.squared_difference(A, B), (3 * A + B) / 4 + (A - B) ** 2),
    (lambda: glia.safe_divide([1, 1], [0, 2]) + glia.safe_reciprocal([0, 4]), [0, 0.75]),
    (lambda: glia.logical_xor(ROWS, [True, True, False]), [False, True, True]),
    (lambda: glia.from_interleaved(glia.to_interleaved(glia.polar(A, B))), A * np.exp(1j * B)),
    (lambda: glia.relu(-A) + glia.leaky_relu(-A, 0.5) + glia.elu(-A, 2), 2 * np.expm1(-A) - A / 2),
    (
        lambda: glia.softplus(A, 2) + glia.silu(A),
        np.log1p(np.exp(2 * A)) / 2 + A / (1 + np.exp(-A)),
    ),
    (
        lambda: glia.softmax(A, 0, 2) + glia.log_softmax(A),
        softmax(2 * A, 0) + np.log(softmax(A, 1)),
    ),
    (lambda: glia.relu6(9 * A) + glia.relu1(-2 * A), (9 * A).clip(0, 6) - (2 * A).clip(0, 1)),
    (lambda: glia.log_sigmoid(A) + glia.softsign(A), A / (1 + A) - np.log1p(np.exp(-A))),
    (lambda: glia.gelu(A), A * (1 + np.vectorize(math.erf)(A / 2**0.5)) / 2),
    (lambda: glia.binary_cross_entropy(A, A > 0), -np.log(A).mean()),
    (lambda: glia.binary_cross_entropy_with_logits(A, 0 * A), np.log1p(np.exp(A)).mean()),
    (lambda: glia.relative_l2_loss(3 * A, A), 2),
    (lambda: glia.segment_sum(A, ROWS, 3), combined(np.add, 0 * A, ROWS, A)),
    (lambda: glia.segment_softmax(A, [0, 0, 0], 1), softmax(A, 0)),
    (lambda: glia.variance(A, 0, True, 0), A.var(0, keepdims=True)),
    (lambda: glia.norm(Z, axes=1), np.linalg.norm(Z, axis=1)),
    (lambda: glia.logsumexp(A, ()) + glia.cumprod(A, 1), A + A.cumprod(1)),
    (lambda: glia.unstandardize(*glia.standardize(A, 0)), A),
    (
        lambda: glia.move_axis(glia.unflatten(A, 1, (2, -1)), 0, 2),
        A.reshape(3, 2, 2).transpose(1, 2, 0),
    ),
    (lambda: glia.squeeze(A[None, :, None]) + glia.flip(A, 0), A + A[::-1]),
    (lambda: glia.tile(glia.roll(A, 1, 0), 2), np.tile(np.roll(A, 1, 0), 2)),
    (lambda: glia.slice(A, 1, 1, 9, 2) + glia.select(A, 1, -1)[:, None], A[:, 1::2] + A[:, -1:]),
    (lambda: glia.split(Z, [1, 3], 1)[0] + glia.chunk(A, 2, 1)[1], Z[:, :1] + A[:, 2:]),
    (lambda: glia.insert(A, 0, 1, B[0]), np.insert(A, 1, B[0], 0)),
    (lambda: glia.update_slice(A, 0, 1, Z[1:]), np.vstack([A[:1], Z[1:]])),
    (lambda: glia.pad(Z, 0, 1, 2, "circular"), np.pad(Z, [(1, 2), (0, 0)], "wrap")),
    (lambda: glia.from_flat(glia.to_flat([A, B]), [12, (3, 4)])[1], B),
    (lambda: glia.diag_embed(A[0], 1), np.diag(A[0], 1)),
    (lambda: glia.index_select(Z, 0, ROWS) + glia.gather(A, 1, PLACES), Z[ROWS] + np.sort(A)),
    (lambda: glia.index_add(A, 0, ROWS, B), combined(np.add, A, ROWS, B)),
    (lambda: glia.scatter(B, 1, PLACES, np.sort(A)), A),
    (lambda: glia.scatter_max(B, 1, PLACES, np.sort(A)), np.maximum(A, B)),
    (lambda: glia.segment_prod(A, ROWS, 3), combined(np.multiply, np.ones_like(A), ROWS, A)),
    (lambda: glia.one_hot(ROWS, 3), np.eye(3)[ROWS]),
    (lambda: glia.topk(A, 2, largest=False).indices, PLACES[:, :2]),
    (lambda: glia.searchsorted([1, 2, 3], [2, 2.5], right=True), [2, 2]),
    (lambda: glia.linear(A, B, A[:, 0]), A @ B.T + A[:, 0]),
    (lambda: glia.contract(A, B, 0, 0), A.T @ B),
    (lambda: glia.cross(Z, B, 0), np.cross(Z, B, axis=0)),
    (lambda: glia.scaled_dot_product_attention(A, B, A, scale=2), softmax(2 * A @ B.T, 1) @ A),
    (lambda: glia.conv(IMAGE, np.ones((4, 1, 1, 1)), stride=2, groups=4), IMAGE[..., ::2, ::2]),
    (
        lambda: glia.conv_transpose(IMAGE, np.ones((4, 1, 2, 2)), stride=2, groups=4),
        IMAGE.repeat(2, 2).repeat(2, 3),
    ),
    (lambda: glia.max_pool(IMAGE, 6), IMAGE.max((2, 3), keepdims=True)),
    (lambda: glia.avg_pool(IMAGE, (6, 1)), IMAGE.mean(2, keepdims=True)),
    (lambda: glia.interpolate(IMAGE, (12, 6)), IMAGE.repeat(2, 2)),
    (lambda: glia.grid_sample(IMAGE, glia.affine_grid([np.eye(2, 3)] * 2, IMAGE.shape)), IMAGE),
    (lambda: glia.layer_norm(A, B[0], B[1]), normalized(A, 1) * B[0] + B[1]),
    (lambda: glia.rms_norm(A, eps=0), A / np.sqrt((A * A).mean(1, keepdims=True))),
    (lambda: glia.group_norm(IMAGE, 1), normalized(IMAGE, (1, 2, 3))),
    (lambda: glia.batch_norm(A, B[0], B[1]), (A - B[0]) / np.sqrt(B[1] + 1e-5)),
    (lambda: glia.mse_loss(A, B, mask=ROWS > 0), np.mean((A - B)[ROWS > 0] ** 2)),
    (lambda: glia.l1_loss(A, B, reduction="sum", sample_weight=ROWS), ROWS @ abs(A - B).sum(1)),
    (lambda: glia.huber_loss(A, B, 5, reduction="none"), (A - B) ** 2 / 2),
    (lambda: glia.quantile_loss(A, B, 0.5), abs(A - B).mean() / 2),
    (lambda: glia.gaussian_nll_loss(A, A, B), np.log(B).mean() / 2),
    (lambda: glia.crps_loss(A, A, B), B.mean() * (math.sqrt(2) - 1) / math.sqrt(math.pi)),
    (lambda: glia.cross_entropy(A, ROWS), -np.log(softmax(A, 1))[range(3), ROWS].mean()),
    (lambda: glia.fft.fftfreq(4, 2) + glia.fft.rfftfreq(6, 1 / 6), np.fft.fftfreq(4, 2) + range(4)),
    (lambda: glia.linalg.solve(SPD, A) + glia.linalg.lstsq(SPD, B), np.linalg.solve(SPD, A + B)),
    (lambda: glia.linalg.cholesky_solve(A, glia.linalg.cholesky(SPD)), np.linalg.solve(SPD, A)),
    (lambda: glia.linalg.solve_triangular(SPD, A, upper=True), np.linalg.solve(np.triu(SPD), A)),
    (lambda: glia.linalg.inv(SPD) * glia.linalg.det(SPD), np.linalg.inv(SPD) * np.linalg.det(SPD)),
    (lambda: glia.linalg.slogdet(SPD).logabsdet, np.linalg.slogdet(SPD)[1]),
    (lambda: glia.matmul(*glia.linalg.qr(A)), A),
    (lambda: glia.linalg.eigh(SPD).eigenvalues - glia.linalg.eigvalsh(SPD), np.zeros(3)),
    (lambda: glia.linalg.svd(A).s + glia.linalg.svdvals(A), 2 * np.linalg.svd(A)[1]),
]


@pytest.mark.parametrize(("function", "expected"), CASES)
def test_operations_agree_with_numpy(function, expected):
    assert_same(function(), expected)


def test_batch_norm_updates_its_buffers_in_training():
    mean, variance = glia.Buffer(np.zeros(4)), glia.Buffer(np.ones(4))
    assert_same(glia.batch_norm(A, mean, variance, training=True), normalized(A, 0))
    assert_same(mean, 0.1 * A.mean(0))
    assert_same(variance, 0.9 + 0.1 * A.var(0, ddof=1))
    with pytest.raises(TypeError, match="Buffers"):
        glia.batch_norm(A, B[0], B[1], training=True)


def test_a_generator_has_a_stream_of_its_own():
    glia.manual_seed(3)
    generator = glia.Generator(3)
    own = [generator.uniform(2), generator.normal((2, 2)), generator.integers(0, 9, 5)]
    for a, b in zip(own, [glia.rand(2), glia.randn((2, 2)), glia.randint(0, 9, 5)], strict=True):
        assert_array_equal(a, b)
    assert sorted(generator.permutation(4).tolist()) == [0, 1, 2, 3]
    assert generator.multinomial([0, 1, 0]).tolist() == [1]
    draw = glia.compile(lambda: generator.kaiming_uniform((4, 4)))
    assert draw().tolist() != draw().tolist()
    assert set(glia.dropout(glia.ones(100)).tolist()) == {0, 2}


@pytest.mark.parametrize("shapes", [[(2, 3), (3, 4)], [(3,), (5, 3, 2)], [(5, 1, 2, 3), (3,)]])
def test_integer_matrices_multiply_exactly(shapes):
    a, b = (np.random.default_rng(0).integers(-(2**29), 2**29, shape) for shape in shapes)
    np.testing.assert_array_equal(glia.tensor(a) @ b, a @ b)


def test_reductions_take_the_names_of_numpy_and_pytorch():
    x = glia.tensor(A)
    np.testing.assert_allclose(x.sum(axis=1, keepdims=True), A.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(glia.variance(x, dim=0, keepdim=True), A.var(0, ddof=1)[None])
    with pytest.raises(TypeError, match="'axis'"):
        x.max(0, axis=1)
