#!/usr/bin/env python3
"""Export the models that compare_onnx.py times. It needs PyTorch, timm, transformers and onnx.

The weights are random, so nothing is downloaded. Each model gets a file of inputs for each batch.
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from torch import Tensor, nn

Inputs = Callable[[int], dict[str, Tensor]]


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*inputs)[0]


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = (3, 16), (16, 32), (32, 64), (64, 32), (32, 16)
        self.blocks = nn.ModuleList(self.block(*pair) for pair in sizes)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in (32, 16))
        self.head = nn.Conv2d(16, 3, 1)

    @staticmethod
    def block(fan_in: int, out: int) -> nn.Module:
        first, second = (nn.Conv2d(n, out, 3, padding=1) for n in (fan_in, out))
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.blocks[:2]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.blocks[2](x)
        for up, block in zip(self.ups, self.blocks[3:], strict=True):
            x = block(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def reals(*shape: int) -> Inputs:
    return lambda batch: {"x": torch.randn(batch, *shape)}


def tokens(batch: int) -> dict[str, Tensor]:
    ids = torch.randint(30522, (batch, 128))
    return {"ids": ids, "mask": torch.ones_like(ids)}


def mlp(*widths: int) -> nn.Module:
    layers = [m for a, b in itertools.pairwise(widths) for m in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def minilm() -> nn.Module:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    return FirstOutput(transformers.BertModel(transformers.BertConfig(**sizes), False))


def dinov2() -> nn.Module:
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=224)
    return FirstOutput(transformers.Dinov2Model(config))


def whisper() -> nn.Module:
    return FirstOutput(transformers.WhisperModel(transformers.WhisperConfig()).encoder)


def from_timm(name: str) -> Callable[[], nn.Module]:
    def make() -> nn.Module:
        model = timm.create_model(name)
        # Without their data's statistics, deep networks of random weights fade to 0.
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
                nn.init.ones_(module.weight)
        model(torch.randn(4, 3, 224, 224))
        return model

    return make


IMAGES = reals(3, 224, 224)
MODELS: dict[str, tuple[Callable[[], nn.Module], Inputs, tuple[int, ...]]] = {
    "minilm": (minilm, tokens, (1, 32)),
    "resnet18": (from_timm("resnet18"), IMAGES, (1, 32)),
    "mobilenetv3": (from_timm("mobilenetv3_large_100"), IMAGES, (1, 32)),
    "efficientnet": (from_timm("efficientnet_b0"), IMAGES, (1, 32)),
    "convnext": (from_timm("convnext_atto"), IMAGES, (1, 32)),
    "dinov2": (dinov2, IMAGES, (1, 32)),
    "whisper": (whisper, reals(80, 3000), (1, 32)),
    "unet": (UNet, reals(3, 64, 64), (1, 32)),
    "lstm": (lambda: FirstOutput(nn.LSTM(32, 128, batch_first=True)), reals(100, 32), (1, 32)),
    "small-mlp": (lambda: mlp(8, 16, 16, 1), reals(8), (1, 8, 64)),
    "large-mlp": (lambda: mlp(124, 256, 256, 128), reals(124), (1, 8, 64)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        make, inputs, batches = MODELS[name]
        torch.manual_seed(0)
        with torch.no_grad():
            example = inputs(2)
            torch.onnx.export(
                make().eval(),
                tuple(example.values()),
                args.folder / f"{name}.onnx",
                input_names=list(example),
                dynamic_axes={key: {0: "batch"} for key in example},
                opset_version=17,
                dynamo=False,
            )
        for batch in batches:
            arrays = {key: value.numpy() for key, value in inputs(batch).items()}
            np.savez(args.folder / f"{name}.{batch}.npz", **arrays)


if __name__ == "__main__":
    main()
