"""PyTorch's layers, views and indexing, converted once and compared at several sizes."""

import glia
import numpy as np
import pytest
import torch
from agreement import assert_agrees, assert_close
from torch import nn
from torch.nn import functional as F


class Results(nn.Module):
    """`function(x, *layers)`. One export of many results is much quicker than many exports."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


def each(*layers):
    return Results(lambda x, *all: [layer(x) for layer in all], *layers)


def draw(*shape):
    return torch.randn(shape, dtype=torch.float64)


def agrees_at(module, *shapes):
    """Converts at the first shape, with every axis dynamic in which the others differ."""
    axes = [axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1]
    model = glia.from_torch(module.double(), (draw(*shapes[0]),), dynamic_axes={0: axes})
    for shape in shapes:
        assert_agrees(model, module, draw(*shape))
    return model


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_views_follow_every_size():
    def views(x):
        return [
            x.flatten(0, 1),
            x.permute(2, 0, 1).reshape(4, -1),
            x[:, -1, 1::2],
            x[:, None].expand(-1, 2, -1, -1),
            x.roll((1, -3), (0, 1)),
            x.roll(5),
            x.flip(0, 2),
            x.repeat(2, 1, 2),
            x.repeat_interleave(2, 1),
            x.tril(-1),
            x.diagonal(1, 2, 1),
            x.diag_embed(1, 0, 2),
            x.unfold(2, 3, 1),
            torch.cat([x, torch.zeros(0), x.float().detach()[..., :1]], 2),
            torch.stack(x.split(2, 2)),
        ]

    agrees_at(Results(views), (3, 5, 4), (1, 7, 4), (2, 3, 4))


def test_writes_into_views():
    def writes(x):
        y = x * 2
        y[:, 1:3] = x[:, :1].sin()
        y[:, -1] += 1
        y[..., ::3] *= x[..., :2]
        y[:, :4].diagonal(0, 1, 2).copy_(x[:, 0])
        y[y > 1] = 0.5
        return [y]

    agrees_at(Results(writes), (3, 5, 4), (1, 5, 4))


def test_padding_crops_and_follows_every_size():
    def pads(x):
        modes, amounts = ("reflect", "replicate", "circular"), [(2, 1, 0, 2), (-1, 2, 1, -1)]
        padded = [F.pad(x, each, mode) for mode in modes for each in amounts]
        return [*padded, F.pad(x, (-1, 2, 0, 0, 1, 1), value=3.5)]

    agrees_at(Results(pads), (2, 2, 6, 7), (1, 2, 5, 9))


def test_created_tensors_follow_every_size():
    def create(x):
        batch, length = x.shape
        return [
            x[:, :1] * torch.linspace(-1, 2, 7, dtype=x.dtype),
            torch.arange(length, 0, -2),
            torch.arange(0.5, length, 0.75, dtype=x.dtype),
            torch.eye(batch, length),
            torch.full((batch, 2), 2.7, dtype=torch.int64),
            x.new_full((batch,), length),
            torch.ones_like(x, dtype=torch.bool),
        ]

    agrees_at(Results(create), (3, 5), (1, 2), (4, 8))


def test_complex_tensors_move_as_real_ones_do():
    def move(x):
        z = torch.view_as_complex(x)
        y = torch.zeros(x.size(0), 4, 6, dtype=z.dtype)
        y[:, 1:, :4] = z[:, [2, 0, -1]]
        y[:, 0] = 1 + 2j
        y[:, :, 5] = x[:, 0, :, 0]
        return [torch.view_as_real(F.pad(torch.cat([y.mT, z], 1), (1, 0)).flip(1))]

    agrees_at(Results(move), (2, 3, 4, 2), (1, 3, 4, 2))


def test_indices_wrap_and_accumulate():
    def index(x, i):
        j = i.remainder(4)
        wide = j.expand(x.size(0), 2, -1)
        return [
            x[:, i],
            x[:, i[:, None], i],
            x[:, None][:, i * 0, :, i],
            torch.ops.aten.index_put(x, [None, i, i], x[:, 0, :3], True),
            x.index_add(1, j, x[:, :3], alpha=2),
            x.index_fill(2, i, 7),
            x.gather(2, wide),
            x.scatter_add(2, wide, x[:, 1:3, 2:]),
            x.scatter_reduce(2, wide, x[:, :2, :3].cos(), "amax", include_self=False),
            x.scatter_reduce(2, wide, x[:, :2, :3], "mean"),
            x.masked_scatter(x > 0, x.cos()),
            x[..., :3].repeat_interleave(j, 2, output_size=6),
            torch.nonzero_static(x > 1, size=9),
        ]

    module, i = Results(index), torch.tensor([-1, 0, 3])
    model = glia.from_torch(module, (draw(3, 4, 5), i), dynamic_axes={0: [0]})
    for batch in 3, 1:
        assert_agrees(model, module, draw(batch, 4, 5), i)


@pytest.mark.parametrize("column", [5, -6])
def test_an_index_beyond_its_own_axis_is_an_error(column):
    module, x = Results(lambda x, i: x[:, i[0], i[1]]), draw(2, 4, 5)
    model = glia.from_torch(module, (x, torch.tensor([[1], [1]])), dynamic_axes={})
    with pytest.raises(glia.Error, match=f"index {column} is out of range"):
        model(x.numpy(), np.array([[2], [column]]))


def test_embeddings():
    module = each(
        nn.Embedding(6, 3, padding_idx=2),
        nn.Embedding(6, 3, scale_grad_by_freq=True),
        *(nn.EmbeddingBag(6, 3, mode=mode, padding_idx=1) for mode in ("sum", "mean", "max")),
    ).double()
    model = glia.from_torch(module, (torch.randint(6, (3, 4)),))
    for batch in 5, 1:
        assert_agrees(model, module, torch.randint(6, (batch, 4)))
    with pytest.raises(glia.Error, match="index -1 is out of range"):
        model(np.array([[0, 1, 2, -1]]))


def test_convolutions():
    module = each(
        nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
        nn.Conv2d(4, 2, (2, 3), padding="same", dilation=(1, 2)),
        nn.Conv2d(4, 4, 3, padding=1, padding_mode="circular", groups=4, bias=False),
        nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1),
        nn.Unfold(2, padding=1, stride=2),
    )
    agrees_at(module, (2, 4, 8, 7), (1, 4, 5, 10))


def test_pooling():
    def pools(x):
        values, places = F.max_pool2d(x, 3, 2, return_indices=True)
        return [
            F.max_unpool2d(values, places, 3, 2, output_size=x.shape[2:]),
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            *F.max_pool2d(x, 2, (2, 1), 1, dilation=2, ceil_mode=True, return_indices=True),
            F.max_pool1d(x[:, 0], 3, 2),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool2d(x, 2, divisor_override=3),
            F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool2d(x, (3, 11)),
            *F.adaptive_max_pool2d(x, (4, 3), return_indices=True),
        ]

    agrees_at(Results(pools), (2, 3, 12, 13), (1, 3, 9, 10), (2, 3, 11, 8))


def test_resampling():
    def resample(x):
        results = [F.interpolate(x, (5, 20), mode="bicubic", align_corners=True)]
        for mode in "nearest", "nearest-exact", "bilinear", "bicubic":
            results += [F.interpolate(x, scale_factor=s, mode=mode) for s in (2, (0.6, 1.7))]
        results.append(F.interpolate(x, scale_factor=(1.1, 1.3), mode="bilinear"))
        results.append(F.interpolate(x, scale_factor=0.45, mode="bilinear", antialias=True))
        grid = F.affine_grid(x[:, :2, 0, :3], [x.size(0), 3, 4, 5], align_corners=False)
        return [*results, F.grid_sample(x, grid, padding_mode="border", align_corners=False)]

    agrees_at(Results(resample), (2, 3, 12, 13), (1, 3, 9, 10))


def test_norms_update_their_statistics():
    module = each(
        nn.BatchNorm1d(4, momentum=0.3),
        nn.BatchNorm1d(4, affine=False, track_running_stats=False),
        nn.InstanceNorm1d(4, affine=True, track_running_stats=True),
        nn.GroupNorm(2, 4),
        nn.LayerNorm([4, 5]),
        nn.RMSNorm(5),
        *(nn.GroupNorm(2, 4, -1e-3), nn.LayerNorm(5, -1e-3), nn.RMSNorm(5, -1e-3)),
    )
    model = agrees_at(module, (3, 4, 5), (1, 4, 5), (6, 4, 5))
    buffers = dict(model.named_buffers())
    for name, expected in module.named_buffers():
        assert_close(buffers[name].numpy(), expected, name)
    model.eval()
    assert_agrees(model, module.eval(), draw(2, 4, 5))


def test_glias_own_group_norm_refuses_a_negative_eps():
    with pytest.raises(glia.Error, match="eps must not be negative"):
        glia.group_norm(np.ones((2, 4, 3)), 2, eps=-0.5)


def test_a_frozen_batch_norm_uses_and_keeps_its_statistics():
    norm, x = nn.BatchNorm1d(3).double(), draw(8, 3)
    model = glia.from_torch(norm, (x,))
    for parameter in model.parameters():
        parameter.trainable = False
    assert_close(model(x.numpy()).numpy(), norm.eval()(x), "result")
    assert not dict(model.named_buffers())["running_mean"].numpy().any()


def test_attention():
    def attend(x, layer):
        heads = x.unflatten(2, (4, 2)).transpose(1, 2)
        pairs = heads[:, :2].sin()
        return [
            layer(x, src_key_padding_mask=x[..., 0] > x[..., 0].mean(1, keepdim=True) + 0.1),
            F.scaled_dot_product_attention(heads, pairs, -pairs, is_causal=True, enable_gqa=True),
            F.scaled_dot_product_attention(x, x, x, attn_mask=x @ x.mT, scale=0.3),
        ]

    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    agrees_at(Results(attend, layer), (3, 5, 8), (1, 1, 8), (2, 9, 8))


def test_recurrent_layers_follow_batch_and_time():
    def run(x, lstm, *others):
        y, state = lstm(x)
        return [y, *lstm(x, state)[1], *(part for layer in others for part in layer(x))]

    module = Results(
        run,
        nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True, proj_size=2),
        nn.GRU(3, 4, 2, bidirectional=True),
        nn.GRU(3, 4, bias=False),
        nn.RNN(3, 4, nonlinearity="relu"),
        nn.RNN(3, 4),
    )
    agrees_at(module, (2, 6, 3), (1, 1, 3), (4, 3, 3))


def test_dropout_draws_only_in_training():
    recurrent = Results(lambda x, gru: gru(x)[0], nn.GRU(50, 50, 2, dropout=0.5))
    module = each(nn.Dropout(0.25), nn.Dropout1d(0.25), nn.AlphaDropout(0.25), recurrent).double()
    model = glia.from_torch(module, (draw(2, 40, 50),))
    x = np.ones((30, 40, 50))
    first, second = ([y.numpy() for y in model(x)] for _ in range(2))
    assert all((a != b).any() for a, b in zip(first, second, strict=True))
    for y in first[:2]:
        np.testing.assert_allclose(np.unique(y), [0, 4 / 3])
        assert (y == 0).mean() == pytest.approx(0.25, abs=0.07)
    assert (first[1] == first[1][..., :1]).all()
    model.eval()
    assert_agrees(model, module.eval(), draw(3, 40, 50))


def test_losses():
    def losses(x, labels):
        weight, target = torch.arange(1.0, 5.0, dtype=x.dtype), x.detach().flip(1)
        return [
            F.cross_entropy(x, labels, weight, ignore_index=2, label_smoothing=0.1),
            F.cross_entropy(x, target.softmax(1), reduction="none"),
            F.nll_loss(x, labels, weight, reduction="sum"),
            F.mse_loss(x, target),
            F.huber_loss(x, target, delta=0.5),
            F.binary_cross_entropy(x.sigmoid(), target.sigmoid(), weight),
            F.binary_cross_entropy_with_logits(x, target.sigmoid(), pos_weight=weight),
        ]

    module = Results(losses)
    model = glia.from_torch(module, (draw(3, 4), torch.arange(3)))
    for batch in 1, 4:
        assert_agrees(model, module, draw(batch, 4), torch.arange(batch))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.T.as_strided((2, 2), (1, 2)), "not contiguous"),
        (lambda x: x[0].as_strided((2, 4), (4, 1)), "outside its input"),
        (lambda x: F.interpolate(x.byte()[None, None], 3, mode="bilinear"), "not for uint8"),
        (lambda x: x.index_put((x > 0,), x[0]), "depends on the data"),
    ],
)
def test_what_cannot_be_right_is_refused(function, cause):
    with pytest.raises(NotImplementedError, match=cause):
        glia.from_torch(Results(function), (torch.eye(4),), dynamic_axes={})
