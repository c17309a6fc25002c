"""Other people's models, small and with random weights, against PyTorch."""

import os

import glia
import pytest
import torch
from agreement import arrays, assert_agrees
from torch import nn

os.environ["DDE_BACKEND"] = "pytorch"


def images(side=32, channels=3):
    return lambda batch: ((torch.randn(batch, channels, side, side),), {})


def from_timm(name, side=32, **options):
    def make():
        return pytest.importorskip("timm").create_model(name, num_classes=5, **options)

    return make, images(side)


def from_torchvision(build, side=32):
    return lambda: build(pytest.importorskip("torchvision.models")), images(side)


def tokens(batch, decoder=False, **statics):
    ids = torch.randint(3, 50, (batch, 6))
    mask = (torch.arange(6) < torch.randint(3, 7, (batch, 1))).long()
    more = {"decoder_input_ids": ids[:, :4].clone()} if decoder else {}
    return (ids,), {"attention_mask": mask, **more, **statics}


def from_transformers(name, example=tokens, **options):
    def make():
        kind = getattr(pytest.importorskip("transformers"), name)
        return kind(kind.config_class(**options))

    return make, example


def from_neuraloperator(name, example, *args, **options):
    return lambda: getattr(pytest.importorskip("neuralop.models"), name)(*args, **options), example


def from_deepxde(name, example, *args):
    def make():
        return getattr(pytest.importorskip("deepxde").nn, name)(*args, "tanh", "Glorot normal")

    return make, example


def uncached(batch):
    return tokens(batch, use_cache=False)


def points(batch):
    return (torch.rand(batch, 2),), {}


SMALL = dict(hidden_size=16, intermediate_size=24, num_hidden_layers=1, num_attention_heads=2)
TEXT = dict(vocab_size=50, **SMALL)
MODELS = {
    "timm resnet": from_timm("test_resnet"),
    "timm efficientnet": from_timm("test_efficientnet"),
    "timm nfnet": from_timm("test_nfnet"),
    "timm convnext": from_timm("convnextv2_atto", depths=(1, 1, 1, 1), dims=(8, 8, 16, 16)),
    "timm vit": from_timm("test_vit", img_size=32, depth=1),
    "timm mixer": (
        lambda: pytest.importorskip("timm.models").MlpMixer(5, 32, num_blocks=1, embed_dim=16),
        images(),
    ),
    "timm swin": from_timm(
        "swin_tiny_patch4_window7_224",
        img_size=32,
        window_size=4,
        embed_dim=8,
        depths=(2, 1),
        num_heads=(2, 2),
    ),
    "torchvision resnet": from_torchvision(
        lambda models: models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], 5)
    ),
    "torchvision densenet": from_torchvision(lambda models: models.DenseNet(4, (2, 2), 8)),
    "torchvision mobilenet": from_torchvision(
        lambda models: models.MobileNetV2(5, 0.25, [[1, 16, 1, 1], [4, 24, 2, 2]])
    ),
    "torchvision shufflenet": from_torchvision(
        lambda models: models.ShuffleNetV2([2, 1, 1], [8, 16, 16, 16, 16], 5)
    ),
    "torchvision squeezenet": from_torchvision(lambda models: models.squeezenet1_1(num_classes=5)),
    "transformers bert": from_transformers("BertForMaskedLM", **TEXT),
    "transformers gpt2": from_transformers(
        "GPT2LMHeadModel", uncached, vocab_size=50, n_embd=16, n_layer=1, n_head=2
    ),
    "transformers llama": from_transformers(
        "LlamaForCausalLM", uncached, num_key_value_heads=1, **TEXT
    ),
    "transformers t5": from_transformers(
        "T5Model",
        lambda batch: tokens(batch, decoder=True, use_cache=False),
        **dict(vocab_size=50, d_model=16, d_kv=8, d_ff=24, num_layers=1, num_heads=2),
    ),
    "transformers vit": from_transformers("ViTModel", images(), image_size=32, **SMALL),
    "neuraloperator fno": from_neuraloperator("FNO", images(12, 2), (4, 4), 2, 1, 6, n_layers=2),
    "neuraloperator complex fno": from_neuraloperator(
        "FNO",
        lambda batch: ((torch.randn(batch, 2, 12, dtype=torch.complex64),), {}),
        *((4,), 2, 1, 6),
        n_layers=1,
        complex_data=True,
    ),
    "neuraloperator tfno": from_neuraloperator(
        "TFNO", images(12, 2), (4, 4), 2, 1, 6, n_layers=1, rank=0.5, domain_padding=0.25
    ),
    "deepxde fnn": from_deepxde("FNN", points, [2, 8, 8, 1]),
    "deepxde pfnn": from_deepxde("PFNN", points, [2, 8, [4, 4], 2]),
    "deepxde deeponet": from_deepxde(
        "DeepONetCartesianProd",
        lambda batch: (((torch.randn(batch, 5), torch.rand(batch + 3, 2)),), {}),
        [5, 8, 4],
        [2, 8, 4],
    ),
    "lstm": (
        lambda: nn.LSTM(3, 5, num_layers=2, bidirectional=True, batch_first=True),
        lambda batch: ((torch.randn(batch, 6, 3),), {}),
    ),
    "gru": (
        lambda: nn.GRU(3, 5),
        lambda batch: ((torch.randn(batch + 4, batch, 3), torch.randn(1, batch, 5)), {}),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_model_agrees_with_pytorch(name, tmp_path):
    make, example = MODELS[name]
    torch.manual_seed(0)
    module = make().eval()
    with torch.no_grad():  # Weights that start at zero would hide whole branches.
        for parameter in module.parameters():
            parameter += 0.05 * torch.randn_like(parameter)

    model = glia.from_torch(module, *example(2))
    glia.save(model, tmp_path / "model.safetensors")
    loaded = glia.load_model(tmp_path / "model.safetensors")
    for each, batch in (model, 2), (model, 1), (loaded, 3):
        args, kwargs = example(batch)
        assert_agrees(each, module, *args, **kwargs)
    module.load_state_dict(loaded.state_dict(), strict=True)
    loaded.load_state_dict(module.state_dict(), strict=True)

    args, kwargs = example(6)
    trained = arrays(model.train()(*args, **kwargs))
    first, second = (arrays(module.train()(*args, **kwargs)) for _ in range(2))
    assert [y.shape for y in trained] == [y.shape for y in first]
    if all(map(torch.equal, first, second)):  # It has no dropout.
        assert_agrees(model, module, *args, **kwargs)


def test_a_fourier_operator_takes_any_resolution():
    module = MODELS["neuraloperator fno"][0]()
    model = glia.from_torch(module, torch.randn(2, 2, 12, 12), dynamic_axes={"x": [0, 2, 3]})
    for shape in (1, 2, 16, 20), (3, 2, 32, 14):
        assert_agrees(model, module, torch.randn(shape))


def test_a_language_model_takes_any_length():
    module = MODELS["transformers llama"][0]().eval()
    axes = dict.fromkeys(["input_ids", "attention_mask"], (0, 1))
    model = glia.from_torch(module, *uncached(2), dynamic_axes=axes)
    ids = torch.randint(50, (1, 11))
    assert_agrees(model, module, ids, attention_mask=torch.ones_like(ids), use_cache=False)
