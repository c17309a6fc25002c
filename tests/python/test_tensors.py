import copy
import operator
import pickle

import glia
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_operators_agree_with_numpy(name, dtype):
    function, random = getattr(operator, name), np.random.default_rng(0)
    lowest = 1 if dtype == "uint8" else -4
    a = random.choice([n for n in range(lowest, 5) if n], (3, 1, 4)).astype(dtype)
    b = random.integers(1, 4, (2, 4)).astype(dtype)
    x, y = glia.tensor(a), glia.tensor(b)
    cases = [(x, y, a, b), (a, y, a, b), (x, b, a, b), (x, b.tolist(), a, b), (x, 3, a, 3)]
    for left, right, *plain in [*cases, (3, y, 3, b), (glia.Buffer(a), y, a, b)]:
        result, expected = function(left, right), function(*plain)
        assert type(result) is glia.Tensor
        if name != "truediv" and not isinstance(right, list):
            assert result.dtype == expected.dtype
        assert_allclose(result.to("float64"), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64"])
def test_bitwise_operators_agree_with_numpy(dtype):
    numbers = np.random.default_rng(1).integers(-(2**63), 2**63 - 1, (2, 50))
    a, b = numbers > 0 if dtype == "bool" else numbers.astype(dtype)
    for function in [operator.and_, operator.or_, operator.xor, lambda x, _: ~x]:
        assert_array_equal(np.asarray(function(glia.tensor(a), b)), function(a, b), strict=True)


def test_integer_powers_are_exact():
    assert (glia.tensor([3, -1]) ** glia.tensor([39, 1001])).tolist() == [3**39, -1]
    assert (glia.tensor([3]) ** 39).item() == 3**39
    assert (glia.tensor([2]) ** -1).item() == 0.5
    with pytest.raises(ValueError, match="negative power"):
        2 ** glia.tensor([-1])
    with pytest.raises(glia.Error, match="-1"):
        glia.compile(lambda n: 2**n)(glia.tensor([-1]))


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda: glia.ones(2) * 2.5, "float32"),
        (lambda: glia.ones(2) / np.sqrt(2), "float32"),
        (lambda: np.float64(2) * glia.ones(2), "float32"),
        (lambda: glia.ones(2, "bfloat16") * 2.5, "bfloat16"),
        (lambda: glia.ones(2) + np.ones(2), "float64"),
        (lambda: glia.ones(2, "bfloat16") + glia.ones(2), "float32"),
        (lambda: glia.arange(2) * 2.5, "float32"),
        (lambda: glia.arange(2) / glia.arange(1, 3), "float32"),
        (lambda: glia.arange(2) + glia.ones(2, "float64"), "float64"),
        (lambda: glia.sin(glia.arange(2)), "float32"),
        (lambda: glia.arange(2).mean(), "float32"),
        (lambda: glia.ones(2, bool) + glia.ones(2, "int32"), "int32"),
        (lambda: glia.ones(2, bool) + 1, "int64"),
        (lambda: glia.ones(2, "float64") * 1j, "complex128"),
        (lambda: glia.concat([glia.arange(2), np.ones(1), [1.5]]), "float64"),
        (lambda: glia.where([True], 1, 0), "int64"),
        (lambda: glia.tensor([1, 2.0]), "float32"),
        (lambda: glia.tensor([]), "float32"),
        (lambda: glia.tensor([np.ones(2)]), "float64"),
        (lambda: glia.tensor([True]), "bool"),
        (lambda: glia.tensor(1, np.float64), "float64"),
    ],
)
def test_dtypes_of_results(function, dtype):
    assert function().dtype == dtype


def test_numbers_lose_no_precision_on_the_way():
    zero = glia.zeros(1, "float64")
    assert (zero + 0.1).item() == (zero + [0.1]).item() == glia.tensor(0.1, "float64").item() == 0.1  # noqa: RUF005
    assert (zero + 0.1j).item() == 0.1j
    assert glia.tensor(2**24 + 1) > float(2**24)
    assert glia.tensor(200, "uint8") < 300


def test_a_dtype_equals_its_other_spellings():
    for other in [glia.float32, "float32", np.float32, np.dtype("float32")]:
        assert glia.zeros(1, other).dtype == other
        assert other == glia.float32 and glia.int32 != other
    assert (str(glia.bool), repr(glia.bool)) == ("bool", "glia.bool")


def test_python_protocols():
    x = glia.tensor([[1.5, 2], [3, 4]])
    assert (len(x), x.ndim, x.size, x.shape, x.device) == (2, 2, 4, (2, 2), "cpu")
    assert [row.tolist() for row in x] == x.tolist() == x.T.mT.tolist()
    assert (float(x[0, 0]), int(x[0, 0]), f"{x[0, 0]:.2f}") == (1.5, 1, "1.50")
    assert 3 in x and 5 not in x and x != None  # noqa: E711
    assert "abc"[glia.tensor(1)] == "b"
    assert repr(x[0]) == "Tensor([1.5, 2. ], dtype=float32)"
    assert repr(glia.placeholder((2, 3))) == "Tensor(<no elements>, shape=(2, 3), dtype=float32)"


def test_tensors_are_values():
    x = y = glia.zeros(2)
    x += 1
    assert (x.tolist(), y.tolist()) == ([1, 1], [0, 0])
    with pytest.raises(TypeError, match=r"x\.at\[i\]\.set"):
        x[0] = 1


def test_cells():
    weight = glia.Parameter([1.0, 2.0])
    before = weight.value
    with pytest.raises(TypeError, match="assign"):
        weight -= 1
    weight.assign(np.array([3.0, 4.0]))
    assert (weight.dtype, weight.tolist(), before.tolist()) == ("float32", [3, 4], [1, 2])
    weight.trainable = False
    assert not glia.has_history(weight * 2) and "trainable=False" in repr(weight)
    weight.reset(np.zeros(3))
    assert (weight.shape, weight.dtype) == ((3,), "float64")


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies(clone):
    frozen = glia.Parameter([1.0], trainable=False)
    for x in [glia.ones(2, "bfloat16"), glia.tensor([1j]), glia.Buffer(3), frozen]:
        assert repr(clone(x)) == repr(x)
    clone(frozen).assign([2.0])
    assert frozen.item() == 1
    generator = glia.Generator(5)
    generator.normal(3)
    assert_array_equal(clone(generator).normal(3), generator.normal(3))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda: glia.tensor("one"), TypeError),
        (lambda: glia.tensor([1, None]), TypeError),
        (lambda: glia.tensor(object()), TypeError),
        (lambda: glia.tensor([[1], [2, 3]]), ValueError),
        (lambda: glia.tensor(2**63), OverflowError),
        (lambda: glia.tensor([300], "uint8"), OverflowError),
        (lambda: glia.tensor([1j], "float32"), TypeError),
        (lambda: glia.zeros(2, "float16"), TypeError),
        (lambda: glia.zeros(-1), ValueError),
        (lambda: glia.zeros((1,) * 200).numpy(), ValueError),
        (lambda: glia.zeros(2.5), TypeError),
        (lambda: glia.ones(2) + "one", TypeError),
        (lambda: glia.ones(2) + glia.ones(3), ValueError),
        (lambda: glia.ones(2) & glia.ones(2), TypeError),
        (lambda: glia.ones(2) < 1j, TypeError),
        (lambda: glia.abs(None), TypeError),
        (lambda: bool(glia.ones(2)), ValueError),
        (lambda: len(glia.ones(())), TypeError),
        (lambda: range(glia.tensor(1.0)), TypeError),
        (lambda: glia.Parameter([1]), TypeError),
        (lambda: glia.Buffer(1).assign(0.5), TypeError),
        (lambda: glia.Buffer([1]).assign([1, 2]), ValueError),
        (lambda: glia.manual_seed(-1), ValueError),
    ],
)
def test_bad_input_raises_pythons_own_errors(function, error):
    with pytest.raises(error):
        function()


def test_pythons_types_as_dtypes_are_numpys():
    for kind in (bool, int, float, complex):
        assert glia.zeros(2, dtype=kind).dtype == np.zeros(2, dtype=kind).dtype
