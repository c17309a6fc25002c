import collections
import copy
import dataclasses
import pickle
import random
import subprocess
import sys

import glia
import numpy as np
import pytest
import torch
from agreement import assert_agrees, assert_close
from torch import nn
from torch.nn import functional


class Net(nn.Module):
    """A function of the module and its inputs, around a linear layer and the given members."""

    def __init__(self, function, **members):
        super().__init__()
        self.function, self.linear = function, nn.Linear(3, 3)
        for name, member in members.items():
            is_buffer = type(member) is torch.Tensor
            self.register_buffer(name, member) if is_buffer else setattr(self, name, member)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def rows(count):
    return torch.randn(count, 3)


def refusal(module, *args, **kwargs):
    with pytest.raises(NotImplementedError) as raised:
        glia.from_torch(module, args or rows(4), **kwargs)
    return str(raised.value)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


# Sizes


def test_an_example_of_one_sample_gives_a_dynamic_batch():
    module = Net(lambda net, x: net.linear(x).view(len(x), -1).t().contiguous() / x.shape[0])
    model = glia.from_torch(module, rows(1).numpy().astype(np.float64))
    for batch in 1, 2, 7:
        assert_agrees(model, module, rows(batch))


def test_other_axes_are_dynamic_on_request():
    module = nn.Sequential(nn.Conv1d(2, 3, 3, stride=2), nn.Upsample(scale_factor=2), nn.Flatten())
    model = glia.from_torch(module, torch.randn(2, 2, 9), dynamic_axes={"input": [0, -1]})
    for batch, length in (1, 3), (3, 14):
        assert_agrees(model, module, torch.randn(batch, 2, length))
    with pytest.raises(glia.InputError, match="dynamic axes"):
        glia.from_torch(module, torch.randn(2, 2, 9))(np.ones((2, 2, 11)))


def test_a_requested_axis_that_the_code_fixes_is_refused():
    message = refusal(Net(lambda net, x: net.linear(x)), dynamic_axes={0: 1})
    assert "axis 1 of 'args.0'" in message
    assert "net.linear(x)" in message
    with pytest.raises(ValueError, match="has no axis 2"):
        glia.from_torch(nn.ReLU(), rows(2), dynamic_axes={0: [2]})
    with pytest.raises(ValueError, match="none of the tensor arguments input"):
        glia.from_torch(nn.ReLU(), rows(2), dynamic_axes={"x": [0]})


@pytest.mark.parametrize(
    ("function", "taken", "refused"),
    [
        (lambda net, x: x * 2 if x.shape[0] == 1 else net.linear(x), [1, 2, 9], []),
        (lambda net, x: x[:, :2] if x.shape[0] == 1 else net.linear(x), [2, 9], [1]),
        (lambda net, x: x * 2 if x.shape[0] % 2 else net.linear(x), [1, 2, 8], [3, 5]),
        (lambda net, x: x * 2 if x.shape[0] > 512 else net.linear(x), [1, 512], [513]),
        (lambda net, x: sum(net.linear(x[i]) for i in range(x.shape[0])), [4], [1, 5]),
        (lambda net, x: net.linear(x).squeeze().softmax(1), [2, 5], [1]),
        (lambda net, x: torch.cross(x, net.linear(x)), [1, 5], [3]),
        (lambda net, x: torch.linalg.solve(x.exp().diag_embed(), net.linear.weight), [1, 5], [3]),
    ],
)
def test_a_branch_on_a_size_becomes_a_check(function, taken, refused, tmp_path):
    module = Net(function)
    glia.save(glia.from_torch(module, rows(4)), tmp_path / "model.safetensors")
    model = glia.load_model(tmp_path / "model.safetensors")
    for batch in taken:
        assert_agrees(model, module, rows(batch))
    line = f"at test_conversion.py:{function.__code__.co_firstlineno}: "
    for batch in refused:
        with pytest.raises(glia.InputError, match=line):
            model(rows(batch))
    with pytest.raises(glia.InputError):
        model(rows(0))


def test_the_examples_own_branch_is_kept_for_one_sample():
    module = Net(lambda net, x: net.linear(x) if x.shape[0] == 1 else x[:, :2])
    model = glia.from_torch(module, rows(1))
    assert_agrees(model, module, rows(1))
    with pytest.raises(glia.InputError):
        model(rows(2))


@pytest.mark.parametrize("example", [1, 4])
def test_a_squeezed_result_keeps_its_batch_of_one(example, tmp_path):
    def function(net, x, shift, points):
        y = (net.linear(x) + shift).squeeze()
        return y.softmax(-1)[..., :1].squeeze(), y @ points.T

    module = Net(function)
    model = glia.from_torch(module, (rows(example), rows(example), rows(5)))
    assert_agrees(model, module, rows(3), rows(3), rows(2))
    glia.save(model, tmp_path / "model.safetensors")
    inputs = rows(1), rows(1), rows(7)
    results = glia.compile(glia.load_model(tmp_path / "model.safetensors"))(*inputs)
    for actual, expected in zip(results, module(*inputs), strict=True):
        assert_close(actual, expected[None])


def test_a_squeezing_model_trains_and_predicts_on_one_sample(tmp_path):
    module, x = Net(lambda net, x: net.linear(x)[:, :1].squeeze()), rows(5)
    model = glia.nn.Sequential(glia.from_torch(module, x), glia.nn.Tanh())
    glia.train(model, (x, x[:, 0]), epochs=1, batch_size=4)
    module.load_state_dict(model[0].state_dict())
    glia.save(model, tmp_path / "model.safetensors")
    glia.export_onnx(model, tmp_path / "model.onnx")
    for name in "model.safetensors", "model.onnx":
        predictor = glia.Predictor(tmp_path / name)
        for batch in 1, 5:
            assert_close(np.float32(predictor(x[:batch].numpy())), module(x).tanh()[:batch])


def test_a_graph_may_have_any_number_of_edges(tmp_path):
    module = Net(lambda net, x, edges: x.index_add(0, edges[1], net.linear(x)[edges[0]]))
    model = glia.from_torch(module, (rows(4), torch.randint(4, (2, 6))))
    inputs = rows(5), torch.randint(5, (2, 9))
    assert_agrees(model, module, *inputs)
    glia.export_onnx(model, tmp_path / "model.onnx")
    exported = glia.Predictor(tmp_path / "model.onnx")
    assert_close(np.float32(exported(*(x.numpy() for x in inputs))), module(*inputs))


def test_slices_are_cut_short_by_a_small_batch():
    def function(net, x):
        head = net.linear(x)[:3]
        return (
            head / head.shape[0],
            x[1:].sum(0),
            x[-2:],
            x[::2],
            x[: len(x) - 1],
            x[-len(x) // 2 :],
        )

    module = Net(function)
    model = glia.from_torch(module, rows(5))
    for batch in 1, 2, 3, 8:
        assert_agrees(model, module, rows(batch))


def test_functions_whose_sizes_pytorch_would_fix():
    def function(net, x, index):
        pooled = functional.max_pool1d(x, 3, 2, 1, ceil_mode=True)
        taken = x.take_along_dim(index, -1), torch.take_along_dim(x, index)
        return pooled, taken, torch.linspace(0, 1, len(x)), torch.cdist(x.mT, x.mT + 1)

    module, index = Net(function), torch.tensor([[[2, 0]]])
    model = glia.from_torch(module, (torch.randn(2, 2, 6), index), dynamic_axes={0: [0, 2]})
    for batch, length in (3, 9), (1, 30):
        assert_agrees(model, module, torch.randn(batch, 2, length), index)


def test_inputs_have_their_own_sizes_unless_the_code_joins_them():
    module = Net(lambda net, x, y, z: net.linear(x + y) @ z.T)
    model = glia.from_torch(module, (rows(2), rows(2), rows(2)))
    assert_agrees(model, module, rows(3), rows(3), rows(5))
    with pytest.raises(glia.InputError):
        model(rows(3), rows(4), rows(5))


def test_a_recurrent_layer_takes_any_batch_and_length_with_its_state():
    module = nn.LSTM(3, 4)
    model = glia.from_torch(module, (torch.randn(5, 1, 3), tuple(torch.randn(2, 1, 1, 4))))
    assert_agrees(model, module, torch.randn(7, 3, 3), tuple(torch.randn(2, 1, 3, 4)))


# Arguments and results

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Summary:
    pair: Pair
    more: dict


class Nested(nn.Linear):
    def forward(self, weight, extra, scale=1.0, *, mask=None):
        y = super().forward(weight + extra["shift"][0]) * scale
        return Summary(Pair(y.amin(1), y.amax(1)), {"y": [y, None], 2: "text"})


def test_nested_arguments_and_results_survive_a_file(tmp_path):
    module, extra = Nested(3, 2), {"shift": [rows(2)]}
    glia.save(glia.from_torch(module, (rows(2), extra, 2.0)), tmp_path / "model.safetensors")
    model, x = glia.load_model(tmp_path / "model.safetensors"), rows(2)
    assert_agrees(model, module, x, scale=2.0, extra=extra, mask=None)
    result = glia.compile(model)(x.numpy(), extra, 2.0)
    assert_close(result.pair.high, module(x, extra, 2.0).pair.high)
    assert (result[1]["y"][1], result["more"][2]) == (None, "text")

    with pytest.raises(TypeError, match=r"'scale' is 3\.0, but was 2\.0"):
        model(x, extra, 3.0)
    with pytest.raises(TypeError, match=r"'scale' is 1\.0, but was 2\.0"):
        model(x, extra)
    with pytest.raises(TypeError, match="'mask' is a Tensor, but was None"):
        model(x, extra, 2.0, mask=x)
    with pytest.raises(TypeError, match=r"'extra\.shift\.0' must be a tensor"):
        model(x, {}, 2.0)


def test_objects_that_could_hide_tensors_are_refused():
    with pytest.raises(TypeError, match="is a object"):
        glia.from_torch(nn.ReLU(), object())
    with pytest.raises(TypeError, match=r"takes a torch\.nn\.Module"):
        glia.from_torch(torch.relu, rows(2))
    assert "is a Normal" in refusal(
        Net(lambda net, x: torch.distributions.Normal(x, 1.0, validate_args=False))
    )


def test_complex_inputs_weights_and_results():
    gain = nn.Parameter(torch.randn(3, dtype=torch.complex128))
    module = Net(lambda net, z: z * net.gain + net.linear(z.real), gain=gain).double()
    model = glia.from_torch(module, torch.randn(2, 3, dtype=torch.complex128))
    assert_agrees(model, module, torch.randn(5, 3, dtype=torch.complex128))
    assert model.gain.shape == (3, 2)
    model.gain.assign(model.gain * 2)
    expected = 2 * gain.detach()
    module.load_state_dict(model.state_dict(), strict=True)
    assert torch.equal(module.gain, expected)


# State


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.second.bias.requires_grad_(False)
        self.register_buffer("kept", torch.randn(3))
        self.register_buffer("passing", torch.randn(3), persistent=False)
        self.table, self.by_the_side = torch.randn(3, 20), [self.first.bias]
        self.version = {"number": 2}

    def forward(self, x):
        y = self.second(self.first(x * self.kept + self.passing)) * self.by_the_side[0]
        return y @ self.table

    def get_extra_state(self):
        return self.version

    def set_extra_state(self, state):
        self.version = state


def test_names_ties_and_the_state_dict_are_pytorchs(tmp_path):
    module = Stateful()
    model = glia.from_torch(module, rows(2))
    assert [(name, p.trainable) for name, p in model.named_parameters()] == [
        (name, p.requires_grad) for name, p in module.named_parameters()
    ]
    glia.save(model, tmp_path / "model.safetensors")
    for each in glia.load_model(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model)):
        assert each.second.weight.id == each.first.weight.id
        assert list(each.state_dict()) == list(module.state_dict())
        assert_agrees(each, module, rows(5))

    other = Stateful()
    other.version = {"number": 3}
    with pytest.raises(glia.InputError, match="_extra_state"):
        model.load_state_dict(other.state_dict())
    other.load_state_dict(model.state_dict(), strict=True)
    assert other.version == {"number": 2}
    assert torch.equal(other.second.weight, module.first.weight)
    other.kept += 1
    model.load_state_dict(other.state_dict())
    assert_close(model.kept, other.kept)


def test_the_users_module_and_generator_are_untouched():
    def function(net, x):
        if "grid" not in net.cache:
            net.cache["grid"] = torch.arange(3).type_as(x) + x.new_ones(1)
        return net.drop(net.norm(x + net.cache["grid"]))

    module, x = Net(function, cache={}, norm=nn.BatchNorm1d(3), drop=nn.Dropout()), rows(4)
    module.drop.eval()
    state, generator = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    model = glia.from_torch(module, x)
    model(x)
    model.linear.weight.assign(glia.zeros((3, 3)))
    assert module.cache == {}
    assert [each.training for each in module.modules()] == [True, True, True, False]
    assert all(torch.equal(value, state[name]) for name, value in module.state_dict().items())
    assert torch.equal(generator, torch.get_rng_state())


def test_buffers_may_be_replaced_as_well_as_changed():
    def function(net, x):
        y = net.linear(x) + net.old
        net.old, net.new = net.new, 0.5 * net.old + x.mean(0).detach()
        net.count += 1
        return y * net.count

    module = Net(function, old=torch.zeros(3), new=torch.ones(3), count=torch.tensor(0))
    model = glia.from_torch(module, rows(2))
    for batch in 3, 1, 2, 2:
        assert_agrees(model, module, rows(batch))


def test_a_saved_model_opens_without_pytorch(tmp_path):
    module = Net(lambda net, x: {"y": net.linear(x)})
    glia.save(glia.from_torch(module, rows(2)), tmp_path / "model.safetensors")
    code = (
        "import sys, glia; y = glia.load_model('model.safetensors')(glia.ones((1, 3)))['y'];"
        "assert 'torch' not in sys.modules; print(float(y.sum()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, timeout=100)
    assert float(printed) == pytest.approx(module(torch.ones(1, 3))["y"].sum().item(), abs=1e-5)


def test_the_result_is_an_ordinary_module(tmp_path):
    layers = nn.Linear(3, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Dropout(0.01), nn.Linear(16, 1)
    module = nn.Sequential(*layers)
    model = glia.nn.Sequential(glia.from_torch(module, rows(2)), glia.nn.Identity())
    x = np.random.default_rng(0).normal(size=(257, 3))
    y = x[:, :1] * x[:, 1:2]
    glia.train(model, (x, y), glia.optim.Adam(model.parameters(), lr=0.02), epochs=30)
    module.load_state_dict(model[0].state_dict(), strict=True)
    expected = module.eval()(torch.tensor(x).float())
    assert np.mean((expected.detach().numpy() - y) ** 2) < 0.2 * y.var()

    glia.save(model, tmp_path / "model.safetensors")
    glia.export_onnx(model[0], tmp_path / "model.onnx")
    for name in "model.safetensors", "model.onnx":
        assert_close(np.float32(glia.Predictor(tmp_path / name)(x)), expected)
    assert_close(model.clone().eval().to("float64")(x), module.double()(torch.tensor(x)))


# Modes


def test_batch_norm_updates_unless_it_is_frozen_or_held_in_evaluation():
    module = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.BatchNorm1d(3).eval())
    model = glia.from_torch(module, rows(1))
    assert model.training
    for batch in 4, 6:
        assert_agrees(model, module, rows(batch))
    for name, buffer in model.named_buffers():
        assert_close(buffer, module.get_buffer(name))
    assert_agrees(model.eval(), module.eval(), rows(1))

    x = rows(5)
    assert_close(model.train().freeze("1.*")(x), module(x))
    for name, buffer in model.named_buffers():
        assert_close(buffer, module.get_buffer(name))


def test_dropout_draws_anew_in_each_compiled_call():
    model = glia.from_torch(nn.Dropout(0.25).eval(), torch.ones(2, 2000))
    x = glia.ones((3, 2000))
    assert np.array_equal(model(x), x)
    call = glia.compile(model.train())
    first, second = call(x).numpy(), call(x).numpy()
    assert not np.array_equal(first, second)
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("training", [False, True])
def test_the_other_mode_may_fail_alone(training):
    module = Net(lambda net, x: net.linear(x) if net.training == training or x.sum() > 0 else x)
    model = glia.from_torch(module.train(training), rows(2))
    assert_agrees(model, module, rows(3))
    with pytest.raises(glia.InputError, match="a branch on a tensor's values"):
        model.train(not training)(rows(3))


def test_the_modes_may_give_different_results():
    module = Net(lambda net, x: (net.linear(x), x * 2) if net.training else net.linear(x))
    model = glia.from_torch(module, rows(2))
    assert_agrees(model, module, rows(3))
    assert_agrees(model.eval(), module.eval(), rows(3))


def test_a_train_method_that_changes_weights_does_no_harm():
    class Merging(nn.Linear):
        def train(self, mode=True):
            self.weight.data += -1 if mode else 1
            return super().train(mode)

    module = Merging(3, 3)
    before = module.weight.detach().clone()
    model = glia.from_torch(module, rows(2))
    assert torch.equal(module.weight, before)
    with pytest.raises(glia.InputError, match="changes the weights"):
        model.eval()(rows(2))


# Gradients


def test_regions_without_gradients():
    def function(net, x):
        y = net.linear(x)
        with torch.no_grad():
            scale = net.linear(y).abs()
            net.total.mul_(0.5).add_(y.mean(0))
            with torch.enable_grad():
                kept = y.sin()
        return y * scale + y.detach() * y.data * kept + net.total + y.T.detach().T

    module = Net(function, total=torch.zeros(3))
    model = glia.from_torch(module, rows(2))
    for batch in 3, 1:
        assert_agrees(model, module, rows(batch))


def test_flags_that_forward_sets():
    def function(net, x):
        net.linear.weight.requires_grad_(False)
        y = net.linear(x)
        net.linear.weight.requires_grad = True
        cut = y * 2
        cut.detach_()
        with torch.no_grad():
            same = y.float()
        return net.linear(y) * cut.requires_grad_() + same

    module = Net(function)
    assert_agrees(glia.from_torch(module, rows(2)), module, rows(3))


def test_a_gradient_inside_forward():
    def forces(net, x):
        x = x.detach().requires_grad_()
        energy = net.linear(x).tanh().square().sum()
        return -torch.autograd.grad(energy, x, create_graph=True)[0]

    module, x = Net(forces).double(), rows(5).double()
    model = glia.from_torch(module, rows(2).double())
    assert_agrees(model, module, x)
    with glia.no_grad():
        assert_close(model(x), module(x))


def test_a_loss_may_have_weights_among_the_inputs():
    def function(net, x, target, weight):
        return functional.binary_cross_entropy_with_logits(net.linear(x), target, weight)

    module, inputs = Net(function), (rows(4), *torch.rand(2, 4, 3))
    assert_close(glia.from_torch(module, inputs)(*inputs), module(*inputs))


def test_second_derivatives():
    module, x = Net(lambda net, x: net.linear(x).tanh().sum(1)).double(), rows(4).double()
    points = glia.watch(glia.tensor(x))
    laplacian = glia.laplacian(glia.from_torch(module, x)(points), points)
    hessian = torch.autograd.functional.hessian(lambda x: module(x).sum(), x)
    assert_close(laplacian, torch.einsum("aiai->a", hessian))


def test_torch_cond():
    module = Net(lambda net, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (net.linear(x),)))
    model = glia.from_torch(module, rows(2))
    for x in rows(3).abs(), -rows(1).abs():
        assert_close(model(x), (torch.sin if x.sum() > 0 else torch.cos)(module.linear(x)))


def test_a_graph_network_multiplies_each_node_once():
    def function(net, nodes, edges, ends):
        return net.edge(torch.cat([nodes[ends], edges, nodes.index_select(0, ends.flip(0))], -1))

    module = Net(function, edge=nn.Linear(9, 4))
    model = glia.from_torch(module, (rows(4), rows(9), torch.randint(4, (9,))))
    inputs = rows(10), rows(1000), torch.randint(10, (1000,))
    assert_agrees(model, module, *inputs)
    assert glia.compile(model).build(*inputs).flops < 2 * 1000 * 9 * 4


@pytest.mark.parametrize("batch_first", [False, True])
def test_attention_with_masks(batch_first):
    def function(net, x, padding):
        order = torch.ones(4, 4, dtype=torch.bool).triu(1)
        return (
            net.layer(x, order, is_causal=True),
            net.layer(x, order, padding),
            net.layer(x, src_key_padding_mask=padding),
            net.layer.self_attn(x, x, x),
        )

    def example(batch):
        x = torch.randn(batch, 4, 6)
        return x if batch_first else x.transpose(0, 1), torch.arange(4) > torch.randint(
            4, (batch, 1)
        )

    layer = nn.TransformerEncoderLayer(6, 2, 8, dropout=0, batch_first=batch_first)
    module = Net(function, layer=layer)
    model = glia.from_torch(module, example(2))
    for batch in 1, 3:
        assert_agrees(model, module, *example(batch))


def test_an_encoder_takes_a_mask_that_may_be_causal():
    module = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0, batch_first=True), 1)
    causal = nn.Transformer.generate_square_subsequent_mask(3)
    model = glia.from_torch(module, (torch.randn(2, 3, 4), causal))
    assert_agrees(model, module, torch.randn(5, 3, 4), torch.randn(3, 3))
    x = torch.randn(1, 3, 4)
    assert_close(model(x, causal), module(x, causal))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class Surrogate(torch.autograd.Function):
    """Its backward is not its derivative, and reads inputs, an output and a constant."""

    @staticmethod
    def forward(x, factor, gain):
        y = (x * gain).tanh()
        return y, x.argmax(1), x.cos(), y.round() * factor

    @staticmethod
    def setup_context(ctx, inputs, outputs):
        x, ctx.factor, gain = inputs
        ctx.mark_non_differentiable(outputs[2])
        ctx.save_for_backward(x, gain, outputs[0], outputs[2])

    @staticmethod
    def backward(ctx, first, _, __, last):
        x, gain, y, constant = ctx.saved_tensors
        last = last.clone()
        last[x < 0] = 0
        return first * y * constant + last * x * gain / len(x), None, first * x * ctx.factor


def test_a_function_keeps_its_own_backward_at_every_order(tmp_path):
    def function(net, x):
        y, _, constant, rounded = Surrogate.apply(net.linear(x), 3, net.gain)
        return Reverse.apply(y * constant).sin() + rounded * y

    module = Net(function, gain=nn.Parameter(torch.randn(3))).double()
    glia.save(glia.from_torch(module, rows(4).double()), tmp_path / "model.safetensors")
    model = glia.load_model(tmp_path / "model.safetensors")

    def second(x):
        x = glia.watch(x)
        return glia.grad((glia.grad(model(x).sum(), x) ** 2).sum(), [x, model.gain])

    for batch in 1, 5:
        x = rows(batch).double().requires_grad_()
        assert_agrees(model, module, x)
        (slope,) = torch.autograd.grad(module(x).sum(), x, create_graph=True)
        expected = torch.autograd.grad(slope.square().sum(), [x, module.gain])
        for each in second, glia.compile(second):
            for pair in zip(each(glia.tensor(x.detach())), expected, strict=True):
                assert_close(*pair)


# Refusals


class Once(Reverse):
    backward = staticmethod(torch.autograd.function.once_differentiable(Reverse.backward))


class Counting(Reverse):
    @staticmethod
    def forward(ctx, x, count):
        ctx.count = count
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        ctx.count += 1
        return gradient, None


def test_a_backward_with_an_effect_is_refused():
    module = Net(lambda net, x: Counting.apply(x, net.count), count=torch.zeros(()))
    assert "a backward that changes other tensors" in refusal(module)


def test_an_old_pytorch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.8.0+cpu")
    with pytest.raises(ImportError, match=r"PyTorch 2\.13 or newer, not 2\.8\.0"):
        glia.from_torch(nn.ReLU(), rows(2))


def changes_behind_the_gradients_back(net, x):
    y = net.linear(x)
    y.data.clamp_(0, 1)
    return y


def counts_its_calls(net, x):
    net.calls = getattr(net, "calls", 0) + 1
    return x * net.calls


def carries_a_tensor(net, x):
    net.last = x + getattr(net, "last", 0)
    return net.last


def keeps_the_first(make):
    def function(net, x):
        if not hasattr(net, "first"):
            net.first = make(x)
        return x + net.first

    return function


def changes_a_weight(net, x):
    y = net.linear(x)
    with torch.no_grad():
        net.linear.weight.mul_(0.5)
    return y


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda net, x: Once.apply(net.linear(x)), "the autograd.Function Once"),
        (lambda net, x: (x.register_hook(torch.neg), x)[1], "a hook on a gradient"),
        (lambda net, x: functional.relu(x, inplace=True), "in-place change of an input"),
        (changes_a_weight, "in-place change of an input or a parameter"),
        (changes_behind_the_gradients_back, "y.data.clamp_"),
        (counts_its_calls, "the attribute 'calls'"),
        (carries_a_tensor, "the attribute 'last'"),
        (keeps_the_first(lambda x: x.mean(0)), "'first': the first call sets it"),
        (keeps_the_first(lambda x: torch.randn(3)), "'first': the first call sets it"),
        (keeps_the_first(lambda x: nn.Parameter(torch.ones(3))), "the parameter 'first'"),
        (lambda net, x: (torch.manual_seed(0), torch.rand_like(x))[1], "a seed"),
        (lambda net, x: torch.func.grad(torch.sum)(x), "a gradient of torch.func"),
        (lambda net, x: x * random.random(), "a random number from Python"),
        (lambda net, x: x * np.random.rand(), "a random number from Python"),
        (lambda net, x: x.half().float(), "no dtype float16"),
        (lambda net, x: x * x.sum().item(), "comes from a tensor's elements"),
        (lambda net, x: x if x.sum().item() > 0 else -x, "a branch on a tensor's values"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused(function, reason):
    assert reason in refusal(Net(function))


def test_the_memory_around_an_example_is_not_converted():
    assert "as_strided" in refusal(Net(lambda net, x: x.as_strided((2,), (1,), 4)), rows(4)[1:])


def test_absent_dtypes_are_refused_by_name():
    assert "'weight': Glia has no dtype float16" in refusal(
        nn.Embedding(4, 2).half(), torch.arange(2)
    )


def test_one_error_lists_every_problem_with_its_line():
    @torch.library.custom_op("glia_tests::mystery", mutates_args=())
    def mystery(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    mystery.register_fake(torch.empty_like)

    def function(net, x):
        y = mystery(x)
        if y.sum() > 0:
            y = y * 2
        while y.max() > 1:
            y = y / 2
        return mystery(y[y > 0]), torch.nonzero(y)

    message = refusal(Net(function))
    assert message.count("glia_tests.mystery: Glia has no such operator") == 1
    assert "aten.nonzero" in message
    first = function.__code__.co_firstlineno
    for offset, code in (1, "y = mystery(x)"), (2, "if y.sum"), (4, "while y"), (6, "return"):
        assert f"test_conversion.py:{first + offset}: {code}" in message
