#!/usr/bin/env python3
"""The field workloads in PyTorch. It takes the arguments of torch_steps.py, and prints the same."""

from collections.abc import Callable

import torch
import torch_steps
from torch import Tensor, nn
from torch.nn import functional

Problem = tuple[nn.Module, Callable[[], Tensor]]


class Around(nn.Sequential):
    """Gives `join` its input, and the function that its layers make."""

    def __init__(self, join: Callable[..., Tensor], *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.join = join

    def forward(self, x: Tensor) -> Tensor:
        return self.join(x, super().forward)


def residual(*layers: nn.Module) -> nn.Module:
    return Around(lambda x, f: x + f(x), *layers)


def skip(*layers: nn.Module) -> nn.Module:
    return Around(lambda x, f: torch.cat([x, f(x)], 1), *layers)


def regression(model: nn.Module, x: Tensor) -> Problem:
    if x.dim() == 4:  # PyTorch's fastest layout for images
        model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
    target = torch.randn_like(model(x))
    return model, lambda: functional.mse_loss(model(x), target)


def images(layers: list[nn.Module], channels: int, batch: int, side: int) -> Problem:
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))
    x, labels = torch.randn(batch, 3, side, side), torch.randint(10, (batch,))
    model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
    return model, lambda: functional.cross_entropy(model(x), labels)


def conv_norm(fan_in: int, out: int, taps: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(fan_in, out, taps, stride, taps // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out))


def resnet() -> Problem:
    layers = []
    for fan_in, width, stride in (3, 16, 1), (16, 32, 2), (32, 64, 2):
        layers += [conv_norm(fan_in, width, 3, stride), nn.ReLU()]
        for _ in range(2):
            first, second = (conv_norm(width, width, 3) for _ in range(2))
            layers += [residual(first, nn.ReLU(), second), nn.ReLU()]
    return images(layers, 64, batch=32, side=32)


def mobilenet() -> Problem:
    def block(fan_in: int, out: int, taps: int, stride: int) -> nn.Module:
        wide = 4 * fan_in
        gate = nn.Conv2d(wide, fan_in, 1), nn.SiLU(), nn.Conv2d(fan_in, wide, 1), nn.Sigmoid()
        return nn.Sequential(
            conv_norm(fan_in, wide, 1),
            nn.SiLU(),
            conv_norm(wide, wide, taps, stride, groups=wide),
            nn.SiLU(),
            Around(lambda x, f: x * f(x.mean((2, 3), keepdim=True)), *gate),
            conv_norm(wide, out, 1),
        )

    blocks = residual(block(24, 24, 3, 1)), block(24, 40, 3, 2), residual(block(40, 40, 7, 1))
    return images([conv_norm(3, 24, 3, 2), nn.SiLU(), *blocks], 40, batch=16, side=64)


def unet() -> Problem:
    def block(fan_in: int, out: int) -> nn.Module:
        conv = nn.Conv2d(fan_in, out, 3, padding=1, padding_mode="circular")
        return nn.Sequential(conv, nn.GroupNorm(8, out), nn.GELU())

    bottom = skip(nn.AvgPool2d(2), block(64, 128), nn.Upsample(scale_factor=2, mode="bilinear"))
    up = nn.ConvTranspose2d(64, 32, 2, 2)
    middle = skip(nn.MaxPool2d(2), block(32, 64), bottom, block(192, 64), up)
    model = nn.Sequential(block(4, 32), middle, block(64, 32), nn.Conv2d(32, 4, 1))
    return regression(model, torch.randn(4, 4, 64, 64))


def volume() -> Problem:
    layers = []
    for fan_in in 2, 16, 16:
        layers += [nn.Conv3d(fan_in, 16, 3, padding=1), nn.InstanceNorm3d(16), nn.LeakyReLU()]
    return regression(nn.Sequential(*layers, nn.Conv3d(16, 2, 1)), torch.randn(1, 2, 32, 32, 32))


def profiles() -> Problem:
    def block() -> nn.Module:
        first, second = (nn.Conv1d(96, 96, 3, padding=1) for _ in range(2))
        return residual(first, nn.ReLU(), nn.Dropout(0.175), second)

    model = nn.Sequential(nn.Conv1d(6, 96, 1), block(), block(), nn.Conv1d(96, 10, 1))
    return regression(model, torch.randn(64, 6, 60))


def lstm() -> Problem:
    sequence = Around(lambda x, f: f(x)[0], nn.LSTM(32, 256, batch_first=True))
    return regression(nn.Sequential(sequence, nn.Linear(256, 4)), torch.randn(32, 96, 32))


def encoder() -> Problem:
    layers = [nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True) for _ in range(2)]
    return regression(nn.Sequential(*layers), torch.randn(8, 128, 256))


def language() -> Problem:
    model = torch_steps.Gpt(32000, context=256, width=128, heads=4, depth=2)
    ids, following = torch.randint(32000, (2, 2, 256))
    return model, lambda: functional.cross_entropy(model(ids).flatten(0, 1), following.flatten())


if __name__ == "__main__":
    field = resnet, mobilenet, unet, volume, profiles, lstm, encoder, language
    torch_steps.WORKLOADS = {make.__name__: make for make in field}
    torch_steps.main()
