import glia
import pytest
import torch


@pytest.mark.parametrize("name", list(glia.DType))
def test_every_dtype_comes_and_goes(name):
    original = torch.arange(12).reshape(3, 4).to(getattr(torch, name))
    for view in [original, original.T, original[:0], original[1, 1]]:
        x = glia.from_dlpack(view)
        assert x.dtype == name
        torch.testing.assert_close(torch.from_dlpack(x), view, rtol=0, atol=0)
    if not original.is_complex():
        assert torch.from_dlpack(glia.from_dlpack(original)).data_ptr() == original.data_ptr()


def test_what_pytorch_has_left_undone_is_not_lost():
    conjugate = torch.tensor([1 + 2j]).conj()
    assert glia.from_dlpack(conjugate.imag).tolist() == [-2]
    for refused in [conjugate, torch.ones(1, requires_grad=True), torch.ones(1).half()]:
        with pytest.raises(BufferError):
            glia.from_dlpack(refused)
