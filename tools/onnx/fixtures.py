"""Rewrites the models in tests/onnx/fixtures/, as PyTorch exports them by default, and its results.

Needs `torch`, `onnx`, `onnxscript` and `safetensors`.
"""

from pathlib import Path

import onnx
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "onnx" / "fixtures"
# For each model, an early weight that keeps its name and shape in the file.
WATCHED = {"down.0.3.weight", "head.weight", "words.weight", "mix.weight"}


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1, padding_mode="circular"),
        nn.GroupNorm(2, outputs),
        nn.GELU(),
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([block(2, 4), block(4, 4), block(4, 4)])
        self.up = nn.ModuleList([block(8, 4), nn.ConvTranspose2d(4, 4, 2, 2), block(8, 4)])
        self.head = nn.Conv2d(4, 1, 1)

    def forward(self, field: Tensor) -> Tensor:
        fine = self.down[0](field)
        middle = self.down[1](functional.max_pool2d(fine, 2))
        coarse = self.down[2](functional.avg_pool2d(middle, 2))
        raised = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
        middle = self.up[0](torch.cat([middle, raised], 1))
        return self.head(self.up[2](torch.cat([fine, self.up[1](middle)], 1)))


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 6, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(12, 2)

    def forward(self, series: Tensor) -> Tensor:
        return self.head(self.lstm(series)[0][:, -1])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(20, 8)
        self.positions = nn.Embedding(16, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.norm = nn.RMSNorm(8)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.layer(self.words(tokens) + self.positions(torch.arange(tokens.shape[1])))[:, None]
        return self.norm(functional.scaled_dot_product_attention(x, x, x, is_causal=True)[:, 0])


class Closure(nn.Module):
    """Two inputs, two outputs, a buffer, and a reshape that holds the example's batch size."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.randn(2, 3))
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.mix = nn.Linear(7, 3)

    def forward(self, strain: Tensor, density: Tensor) -> tuple[Tensor, Tensor]:
        features = torch.cat([(strain - self.centre).flatten(1), density[:, None] * 0.25], 1)
        mixed = self.gain * torch.tanh(self.mix(features))
        return mixed[:, :2], mixed[:, 2]


class Fresh(nn.Module):
    """Untrained, so that its norms' weights are equal. It has each kind of tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(3), nn.LayerNorm(3)
        self.batch = nn.BatchNorm1d(3)
        self.masked = nn.Parameter(torch.randn(3, 3))
        self.power = nn.Parameter(torch.tensor(1.5))
        self.head = nn.Linear(3, 2)
        self.register_buffer("mask", torch.ones(3, 3).tril())
        self.register_buffer("table", torch.randn(30, 3), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.batch(self.second(self.first(x) @ (self.masked * self.mask)))
        return self.head((x[:, None] + self.table).abs().mean(1) ** self.power)


def export_fresh() -> None:
    torch.manual_seed(0)
    model, x = Fresh().eval(), torch.randn(4, 3)
    for name, options in [
        ("default", {}),
        ("plain", {"optimize": False}),
        ("old", {"dynamo": False}),
    ]:
        path = FIXTURES / f"fresh_{name}.onnx"
        torch.onnx.export(model, (x,), path, external_data=False, **options)
        stored = onnx.load(path)
        for node in stored.graph.node:
            calls = [entry for entry in node.metadata_props if entry.key.endswith("fx_node")]
            del node.metadata_props[:]
            node.metadata_props.extend(calls)
        onnx.save(stored, path)
    model(x).sin().sum().backward()
    results = {f"gradient/{key}": weight.grad for key, weight in model.named_parameters()}
    results |= {f"state/{key}": values for key, values in model.state_dict().items()}
    save_file(results | {"x": x}, FIXTURES / "fresh.safetensors")


def export(name: str, model: nn.Module, example: tuple[Tensor, ...], axes: list[int]) -> None:
    with torch.no_grad():  # The exporter merges weights that are equal, as new ones often are.
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    path = FIXTURES / f"{name}.onnx"
    dynamic = [dict.fromkeys(axes, Dim.DYNAMIC)] if axes else None
    names = ["stress", "heat"] if name == "closure" else ["result"]
    torch.onnx.export(model.eval(), example, path, dynamic_shapes=dynamic, output_names=names)
    stored = onnx.load(path, load_external_data=False)
    for node in stored.graph.node:  # Stack traces are most of the file.
        del node.metadata_props[:]
    onnx.save(stored, path)


def main() -> None:
    torch.manual_seed(0)
    # Each has a name, a model, examples, their dynamic axes, and inputs of other sizes.
    cases: list[tuple[str, nn.Module, list[torch.Tensor], list[int], list[torch.Tensor]]] = [
        ("unet", UNet(), [torch.randn(2, 2, 16, 24)], [0, 2, 3], [torch.randn(3, 2, 8, 12)]),
        ("lstm", Forecaster(), [torch.randn(2, 5, 3)], [0, 1], [torch.randn(3, 7, 3)]),
        (
            "transformer",
            Transformer(),
            [torch.randint(20, (2, 6))],
            [0, 1],
            [torch.randint(20, (3, 9))],
        ),
        (
            "closure",
            Closure(),
            [torch.randn(4, 2, 3), torch.randn(4)],
            [],
            [torch.randn(7, 2, 3), torch.randn(7)],
        ),
    ]
    results: dict[str, torch.Tensor] = {}
    for name, model, example, axes, inputs in cases:
        export(name, model, tuple(example), axes)
        outputs = model(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        results |= {f"{name}/input{i}": x for i, x in enumerate(inputs)}
        results |= {f"{name}/output{i}": y.detach().contiguous() for i, y in enumerate(outputs)}
        key, weight = next((k, p) for k, p in model.named_parameters() if k in WATCHED)
        results[f"{name}/gradient/{key}"] = torch.autograd.grad(outputs[0].sin().sum(), weight)[0]
    save_file(results, FIXTURES / "pytorch.safetensors")
    export_fresh()


if __name__ == "__main__":
    main()
