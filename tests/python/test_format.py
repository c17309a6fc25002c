"""A file holds the names and arguments of the library's operations, which must keep their meaning.

`fixtures/recorded.safetensors` is `Survey` as format 2 stores it. Never write it again.
"""

from pathlib import Path

import glia
import numpy as np
from glia import nn

FIXTURE = Path(__file__).parent / "fixtures/recorded.safetensors"


class Survey(nn.Module):
    """It calls the operations that have the most options."""

    def __init__(self):
        self.kernel = glia.Parameter(glia.randn((2, 2, 3)))
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        x = glia.conv(x, self.kernel, padding=2, dilation=2, padding_mode="circular")
        x = glia.group_norm(glia.conv_transpose(x, self.kernel, stride=2), 2)
        x = glia.interpolate(glia.avg_pool(x, 3, stride=2, padding=1), 8, mode="linear")
        x = glia.fft.irfft(glia.fft.rfft(x, norm="ortho") * 1j) + glia.pad(x, -1, 1, 0)[..., 1:]
        x = glia.scaled_dot_product_attention(x, x, glia.layer_norm(x), is_causal=True)
        x = glia.linalg.solve(x @ x.mT + glia.eye(2), glia.sort(x, descending=True))
        x = glia.scan(lambda state: glia.tanh(state) + x, x, 2)
        return self.head(glia.variance(x, 1, correction=0)) / x.shape[0]


def test_a_recorded_model_of_format_2_computes_what_its_code_does():
    stored, model = glia.load_model(FIXTURE), Survey()
    model.load_state_dict(stored.state_dict())
    x = glia.randn((5, 2, 12))
    np.testing.assert_allclose(stored(x), model(x), rtol=1e-5, atol=1e-6)
