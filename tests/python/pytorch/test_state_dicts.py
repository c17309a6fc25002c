import numpy as np
import pytest
import torch
from glia import nn

BATCH_FIRST = {"batch_first": True}
LAYERS = [
    ("Linear", (3, 4), {}, (2, 3)),
    ("BatchNorm2d", (3,), {}, (2, 3, 4, 4)),
    ("GroupNorm", (1, 3), {}, (2, 3, 4)),
    ("Conv3d", (3, 3, 3, 1, "same"), {}, (1, 3, 4, 4, 4)),
    ("ConvTranspose2d", (3, 4, 3, 2, 1, 1), {}, (2, 3, 4, 4)),
    ("GRU", (3, 4), BATCH_FIRST, (2, 5, 3)),
    ("LSTM", (3, 4, 2), {**BATCH_FIRST, "bidirectional": True}, (2, 5, 3)),
    ("TransformerEncoderLayer", (4, 2, 8), BATCH_FIRST, (2, 5, 4)),
]


@pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)
def test_a_layer_takes_the_same_arguments_and_weights(name, args, options, shape):
    first, theirs, second = (getattr(side, name)(*args, **options) for side in (nn, torch.nn, nn))
    x = torch.randn(shape)
    first(x)
    theirs.load_state_dict(first.state_dict(), strict=True)
    second.load_state_dict(theirs.state_dict())
    expected = theirs.eval()(x)
    expected = (expected[0] if isinstance(expected, tuple) else expected).detach()
    for ours in first, second:
        np.testing.assert_allclose(ours.eval()(x).numpy(), expected, atol=1e-5)


def test_bfloat16_and_ties_go_both_ways():
    ours, theirs = (
        side.Sequential(side.Linear(2, 2), side.Linear(2, 2)) for side in (nn, torch.nn)
    )
    for model in ours.to("bfloat16"), theirs.bfloat16():
        model[1].weight = model[0].weight
    theirs.load_state_dict(ours.state_dict(), strict=True)
    assert theirs[1].weight.tolist() == ours[1].weight.tolist()
    torch.nn.init.ones_(theirs[0].weight)
    ours.load_state_dict(dict(theirs.named_parameters()))
    assert ours[1].weight.tolist() == [[1, 1], [1, 1]]
