import gc
import weakref

import glia
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

DTYPES = ["bool", "uint8", "int32", "int64", "float32", "float64", "complex64", "complex128"]


def layouts(dtype):
    array = (np.arange(24) % 7).astype(dtype).reshape(2, 3, 4) * (
        1 + 2j if "complex" in dtype else True
    )
    frozen = np.broadcast_to(array[0, 0], (2, 4))
    return [array, array.T, array[::-1, :, ::-2], array[:, :0], array[1, 1, 1, ...], frozen]


@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_of_any_layout_come_and_go(dtype):
    for array in layouts(dtype):
        for x in [glia.tensor(array), glia.from_dlpack(array)]:
            assert x.dtype == array.dtype
            assert_array_equal(np.asarray(x), array, strict=True)
            assert_array_equal(np.from_dlpack(x), array, strict=True)


def test_what_cannot_be_borrowed_is_copied_exactly():
    misaligned = np.zeros(25, np.uint8)[1:].view(np.float64)
    misaligned[:] = [1, 2, 3]
    arrays = [np.array([1, 2, 3], dtype) for dtype in [">f4", ">c16", "f2", "i1", "u2", "u4", "u8"]]
    for array in [misaligned, *arrays]:
        assert glia.tensor(array).tolist() == [1, 2, 3]
        with pytest.raises(BufferError):
            glia.from_dlpack(array)
    assert glia.tensor(np.uint32([2**32 - 1])).item() == 2**32 - 1


@pytest.mark.parametrize(
    ("array", "error"),
    [
        (np.array([2**63], np.uint64), OverflowError),
        (np.array(["2020"], "datetime64[Y]"), TypeError),
        (np.array(["1"]), TypeError),
        (np.ma.masked_equal([1.0, 2.0], 2), ValueError),
        ([np.ma.masked_equal([1.0, 2.0], 2)], ValueError),
        ([1.0, np.ma.masked], ValueError),
    ],
)
def test_arrays_that_would_lose_something_are_refused(array, error):
    with pytest.raises(error):
        glia.tensor(array)


def test_tensor_copies_and_from_dlpack_borrows():
    array = np.zeros(3)
    copied, borrowed, owner = glia.tensor(array), glia.from_dlpack(array), weakref.ref(array)
    array[0] = 1
    del array
    assert (copied[0].item(), borrowed[0].item()) == (0, 1)
    assert owner() is not None
    del borrowed
    glia.zeros(1)
    gc.collect()
    assert owner() is None


def test_exports_share_memory_and_are_read_only():
    x = glia.randn((4, 5))
    array = np.asarray(x)
    assert np.shares_memory(array, np.from_dlpack(x))
    assert not array.flags.writeable and not np.from_dlpack(x).flags.writeable
    assert not np.shares_memory(array, np.from_dlpack(x, copy=True))
    assert np.array(x).flags.writeable
    half = glia.from_dlpack(x.to("bfloat16"))
    assert half.dtype == "bfloat16" and half.numpy().dtype == np.float32


def test_a_training_step_leaves_an_exported_array_as_it_was():
    weight = glia.Parameter(glia.ones(1000))
    step = glia.compile(lambda: weight.assign(weight * 2))
    arrays = []
    for _ in range(4):
        arrays.append(np.asarray(weight))
        step()
    assert [array.max() for array in arrays] == [1, 2, 4, 8]


def test_numpy_keeps_a_gradient_or_refuses():
    x = glia.watch([1.0, 2.0])
    y = np.sum(np.float32([3, 4]) * np.sin(x)) + (np.ones(2) * x).sum()
    assert_allclose(glia.grad(y, x), [3, 4] * np.cos([1, 2]) + 1, rtol=1e-6)
    total = np.zeros(2)
    functions = [np.cbrt, np.linalg.norm, lambda x: np.stack([x, x]), np.ma.ones(2).__mul__]
    for function in [*functions, total.__iadd__]:
        with pytest.raises(TypeError, match="gradient"):
            function(x)
        assert not total.any()
        assert_array_equal(function(x.detach()), function(x.numpy()))
    assert np.allclose(x, [1, 2])


def test_a_list_of_tensors_keeps_their_gradients():
    x = glia.watch(3.0)
    assert glia.grad(glia.tensor([[x, 1], [2, x * x]]).sum(), x).item() == 7
