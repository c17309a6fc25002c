import random

import glia
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_recording import recorded


def random_case(seed):
    """An array and a key, which is out of range now and then."""
    draw, arrays = random.Random(seed), np.random.default_rng(seed)
    shape = [draw.choice([0, 1, 2, 3, 3, 3, 3, 4]) for _ in range(draw.randint(0, 4))]

    def bound():
        return draw.choice([None, draw.randint(-5, 5)])

    def indices():
        return arrays.integers(-3, 3, draw.choice([(), (2,), (2,), (1,), (3, 1), (0,)]))

    def mask():
        return np.asarray(arrays.random((3,) * draw.randint(0, 2)) < 0.6)

    kinds = [
        lambda: draw.randint(-3, 2),
        lambda: slice(bound(), bound(), draw.choice([None, 1, 2, -1, -2, 7])),
        lambda: slice(None),
        lambda: draw.choice([None, None, ...]),
        indices,
        lambda: indices().tolist(),
        mask,
    ]
    key = tuple(draw.choice(kinds)() for _ in range(draw.randint(0, len(shape) + 1)))
    return arrays.standard_normal(shape), key


@pytest.mark.filterwarnings("ignore:Out of bound index")
def test_reading_agrees_with_numpy():
    valid = 0
    for seed in range(3000):
        array, key = random_case(seed)
        given = tuple(glia.tensor(k) if seed % 2 and type(k) is np.ndarray else k for k in key)
        try:
            expected = array[key]
        except IndexError:
            with pytest.raises(IndexError):
                glia.tensor(array)[given]
            continue
        valid += 1
        assert_array_equal(glia.tensor(array)[given].numpy(), expected, str(seed), strict=True)
    assert valid > 1500


def test_updates_and_gradients_agree_with_numpy():
    for seed in range(600):
        array, key = random_case(seed)
        try:
            values = np.random.default_rng(seed).integers(1, 9, array[key].shape).astype(float)
        except IndexError:
            continue
        replaced, sums = array.copy(), np.zeros_like(array)
        replaced[key] = values
        np.add.at(sums, key, values)
        x = glia.watch(array)
        assert_array_equal(x.at[key].set(values), replaced)
        assert_array_equal(glia.zeros_like(x).at[key].add(values), sums)
        assert_array_equal(glia.vjp(x[key], x, values), sums)


def test_compiled_indices_wrap_and_are_checked():
    array = np.arange(12).reshape(3, 4)
    pick = glia.compile(lambda x, i, j: x[i, j])
    assert pick(array, np.array([-1, 0]), np.array([1, -4])).tolist() == [9, 0]
    with pytest.raises(glia.Error, match="4"):
        pick(array, np.array([0, 0]), np.array([1, 4]))


def test_a_mask_that_is_not_known_only_sets_a_number():
    x = glia.tensor([1.0, -2.0])
    assert glia.compile(lambda x: x.at[x < 0].set(0))(x).tolist() == [1, 0]
    assert glia.compile(lambda x: x[np.array([False, True])])(x).tolist() == [-2]
    with pytest.raises(IndexError, match="where"):
        glia.compile(lambda x: x[x < 0])(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, 0] + x[-1, -1],
        lambda x: x[1:, None, ::-2],
        lambda x: x[x.shape[0] - 1 :: -1, : x.shape[1] // 2],
        lambda x: x[[0, -1]][:, [-1]],
        lambda x: x[glia.arange(x.shape[0]), x.argmax(1)],
        lambda x: x.at[:, -1].set(x[:, 0]).at[x > 0].add(1),
        lambda x: x.reshape(x.shape[0], -1).T / x.size + glia.zeros((x.shape[1], 1)),
        lambda x: glia.arange(1, x.shape[0] + 1) * 0.5 + glia.arange(0.0, x.shape[0]),
        lambda x: glia.tensor([x.shape[0], x.sum()]) * glia.tensor(x.shape[1]),
        lambda x: glia.zeros_like(x, "int64") + x.shape[0] ** 0.5 + (x.argmax() < x.shape[0]),
        lambda x: (glia.fft.fft(x)[:, 1:] + x[:, :1]).imag,
    ],
)
def test_a_recording_fixes_no_size(function):
    replay = recorded(function, ("batch", "width"))
    for shape in [(3, 4), (1, 2), (6, 5)]:
        x = glia.randn(shape)
        assert_array_equal(replay(x), function(x))


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (0.5, IndexError),
        ("one", IndexError),
        ([0.0], IndexError),
        (2**70, IndexError),
        (np.array([2**63], np.uint64), IndexError),
        (slice(0.5, None), TypeError),
        (slice(None, None, 0), ValueError),
    ],
)
def test_bad_keys(key, error):
    with pytest.raises(error):
        glia.zeros(3)[key]


def test_every_block_is_updated_as_in_numpy():
    array = np.arange(12.0).reshape(3, 4)
    bounds = (None, -9, -2, 0, 1, 3, 9)
    slices = [slice(start, stop) for start in bounds for stop in bounds]
    for key in [(), ..., *[k for s in slices for k in (s, (-1, s), (s, ..., 2), (s, s), (..., s))]]:
        expected = array.copy()
        expected[key] += 100
        assert_array_equal(glia.tensor(array).at[key].add(100), expected)
