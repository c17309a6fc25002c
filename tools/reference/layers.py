"""The modules of include/glia/nn/."""

from collections.abc import Callable
from functools import partial

import models
import torch
from recorder import Draw, Recorder, given, integers, normal, uniform
from torch import Tensor, nn
from torch.nn import functional as F

# Two graphs. Node 1 has a loop, node 3 no incoming edge, and one edge is there twice.
SENDERS, RECEIVERS = given([0, 1, 2, 1, 0, 3]), given([1, 2, 0, 1, 1, 4])
NODE_GRAPH, NODE_COUNTS = given([0, 0, 0, 1, 1]), given([3, 2])
GRAPHS = normal(5, 2), SENDERS, RECEIVERS, normal(6, 2), normal(2, 2), NODE_GRAPH, NODE_COUNTS


def stateless(record: Recorder) -> None:
    add, x = record.function, normal(2, 3, 2, scale=4)
    for name in [
        "Identity",
        "ReLU",
        "ReLU6",
        "SELU",
        "GELU",
        "SiLU",
        "Sigmoid",
        "LogSigmoid",
        "Softsign",
        "Tanh",
    ]:
        add(name, getattr(nn, name)(), x)
    add("ReLU1", nn.Hardtanh(), x)
    add("LeakyReLU", nn.LeakyReLU(0.2), x)
    add("ELU", nn.ELU(0.5), x)
    add("GELU.tanh", nn.GELU("tanh"), x)
    add("Softplus", nn.Softplus(0.5), x)
    add("Softmax", lambda x: (0.5 * x).softmax(1), x)
    add("LogSoftmax", lambda x: (0.5 * x).log_softmax(1), x)
    add("Dropout.eval", nn.Dropout().eval(), x)
    add("Flatten", nn.Flatten(), x)
    add("Unflatten", nn.Unflatten(1, (3, 1)), x)
    add("Transpose", lambda x: x.transpose(0, 1), x)
    add("Select", lambda x: x[:, 2], x)
    add("Slice", lambda x: x[:, 1:], x)
    add("Mean", lambda x: x.mean((0, 2)), x)
    add("Split", lambda x: x.split([1, 2], 1), x)
    add("Concat", lambda *parts: torch.cat(parts, 1), x, normal(2, 1, 2))
    add("Sum", lambda a, b, c: a + b + c, x, x, x)
    add("Residual.pair", lambda a, b: a + 0.5 * b, x, x)
    add("SinusoidalPositions", models.sinusoidal_positions, normal(2, 3, 4))

    a, b = normal(2, 1, 3, scale=3), uniform(0.5, 3, 2, 1)
    add("BinaryArithmetic.add_relu", lambda a, b: F.relu(a + b), a, b)
    add("BinaryArithmetic.add_sigmoid", lambda a, b: F.sigmoid(a + b), a, b)
    add("BinaryArithmetic.subtract", torch.sub, a, b)
    add("BinaryArithmetic.multiply_relu6", lambda a, b: F.relu6(a * b), a, b)
    add("BinaryArithmetic.divide_relu1", lambda a, b: F.hardtanh(a / b), a, b)
    add("BinaryArithmetic.divide_tanh", lambda a, b: F.tanh(a / b), a, b)


def dense(record: Recorder) -> None:
    add, x = record.layer, normal(2, 3, 4)
    add("Linear", nn.Linear(4, 3), x)
    add("Linear.axis", nn.Linear(3, 2, bias=False), x, call=lambda m, x: m(x.mT).mT)
    add("ScaleShift", nn.LayerNorm(3), x, call=lambda m, x: (x.mT * m.weight + m.bias).mT)
    add("Embedding", nn.Embedding(5, 3), integers(0, 5, 2, 4))
    add("Embedding.padding", nn.Embedding(5, 3, padding_idx=1), given([1, 4, 1, 0]))
    add("LearnedPositions", nn.Embedding(5, 4), x, call=lambda m, x: x + m.weight[:3])
    add("Sequential", models.mlp(4, 3, 2), x)
    add("Residual", models.Residual(nn.Linear(4, 4), nn.Tanh()), x)
    add("Branches", models.Branches(nn.Linear(4, 2), nn.Tanh()), x)
    add("Parallel", models.Parallel(nn.Linear(4, 2), nn.Tanh()), x, normal(3))


def norms(record: Recorder) -> None:
    add, x = record.layer, normal(2, 4, 3, 2)
    add("LayerNorm", nn.LayerNorm((3, 2)), x)
    add("LayerNorm.no_bias", nn.LayerNorm(4, eps=0.1, bias=False), normal(3, 4))
    add("RMSNorm", nn.RMSNorm(4), normal(3, 4))
    add("BatchNorm", nn.BatchNorm2d(4), x)
    add("BatchNorm.rows", nn.BatchNorm1d(3, eps=0.1, momentum=0.3, affine=False), normal(5, 3))
    add("BatchNorm.eval", nn.BatchNorm2d(4).eval(), x)
    add("BatchNorm.untracked", nn.BatchNorm2d(4, track_running_stats=False).eval(), x)
    add("GroupNorm", nn.GroupNorm(2, 4), x)
    add("InstanceNorm", nn.InstanceNorm2d(4), x)
    add("InstanceNorm.affine", nn.InstanceNorm1d(2, affine=True), normal(2, 2, 5))


def spatial(record: Recorder) -> None:
    add = record.layer
    line, image, volume = normal(2, 2, 6), normal(1, 2, 4, 4), normal(1, 2, 2, 3, 2)
    add("Conv1d", nn.Conv1d(2, 3, 3, padding="same", padding_mode="circular"), line)
    add(
        "Conv2d",
        nn.Conv2d(2, 4, (3, 2), stride=(2, 1), padding=1, dilation=(1, 2), groups=2),
        image,
    )
    add("Conv3d", nn.Conv3d(2, 2, 2, bias=False), volume)
    add("ConvTranspose1d", nn.ConvTranspose1d(2, 1, 3, stride=2, padding=1, output_padding=1), line)
    add("ConvTranspose2d", nn.ConvTranspose2d(2, 2, 2, dilation=2, groups=2), image)
    add("ConvTranspose3d", nn.ConvTranspose3d(2, 1, 2, bias=False), volume)
    for rank, x in enumerate((line, image, volume), 1):
        add(f"MaxPool{rank}d", getattr(nn, f"MaxPool{rank}d")(2), x)
        add(f"AvgPool{rank}d", getattr(nn, f"AvgPool{rank}d")(2, padding=1), x)
    add("Upsample", nn.Upsample(scale_factor=(2, 1)), image)
    add("Upsample.linear", nn.Upsample(scale_factor=3, mode="linear"), line)


def recurrent(record: Recorder) -> None:
    add, x, state = record.layer, normal(2, 4, 3), normal(4, 2, 2)
    deep = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    add("LSTM", nn.LSTM(3, 2, batch_first=True), x, call=lambda m, x: m(x)[0])
    add("LSTM.state", nn.LSTM(3, 2, **deep), x, state, state, call=lambda m, x, *s: m(x, s))
    add("GRU", nn.GRU(3, 2, bias=False, batch_first=True), x, call=lambda m, x: m(x)[0])
    add("GRU.state", nn.GRU(3, 2, **deep), x, state)


def attention(record: Recorder) -> None:
    def add(name: str, call: Callable[..., Tensor], *draws: Draw, bias: bool = True) -> None:
        module = nn.MultiheadAttention(4, 2, bias=bias, batch_first=True)
        record.layer(f"MultiheadAttention.{name}", module, *draws, call=lambda *a: call(*a)[0])

    x, memory = normal(2, 3, 4), normal(2, 5, 4)
    padding = given([[False] * 5, [False, False, False, True, True]])
    add("self", lambda m, x: m(x, x, x), x)
    add("causal", lambda m, x: m(x, x, x, attn_mask=models.causal_mask(x)), x, bias=False)
    add("cross", lambda m, x, memory: m(x, memory, memory), x, memory)
    add("padding", lambda m, *inputs: m(*inputs), x, memory, memory, padding)
    add("added_mask", lambda m, x, mask: m(x, x, x, attn_mask=mask), x, normal(3, 3))

    encoder = partial(nn.TransformerEncoderLayer, 4, 2, 6, 0, batch_first=True)
    decoder = partial(nn.TransformerDecoderLayer, 4, 2, 6, 0, batch_first=True)
    record.layer("TransformerEncoderLayer", encoder(), x)
    record.layer(
        "TransformerEncoderLayer.options",
        encoder(activation="gelu", layer_norm_eps=0.1, norm_first=True, bias=False),
        memory,
        padding,
        call=lambda m, x, padding: m(x, src_key_padding_mask=padding),
    )
    record.layer("TransformerDecoderLayer", decoder(), x, memory)
    record.layer(
        "TransformerDecoderLayer.masks",
        decoder(norm_first=True),
        *(x, memory, padding),
        call=lambda m, x, y, pad: m(x, y, models.causal_mask(x), memory_key_padding_mask=pad),
    )
    record.layer("DecoderBlock", models.DecoderBlock(4, 2), x)
    record.layer("GPT2", models.GPT2(7, 6, 4, 2, 2), integers(0, 7, 2, 5))


def graphs(record: Recorder) -> None:
    add, nodes = record.layer, normal(5, 3)
    add("GraphConv", models.GraphConv(3, 2), nodes, SENDERS, RECEIVERS)
    add("GraphConv.plain", models.GraphConv(3, 4, normalize=False), nodes, SENDERS, RECEIVERS)
    add("GraphBlock", models.GraphBlock("sum", residual=False), *GRAPHS)
    add("GraphBlock.mean_residual", models.GraphBlock("mean", residual=True), *GRAPHS)


def record_all(record: Recorder) -> None:
    stateless(record)
    dense(record)
    norms(record)
    spatial(record)
    recurrent(record)
    attention(record)
    graphs(record)
