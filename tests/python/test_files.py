import pickle

import glia
import numpy as np
import pytest
from glia import nn

rng = np.random.default_rng(0)


def rows(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def same(a, b):
    np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-5, atol=1e-6)


class Net(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm(6), nn.Tanh())
        self.heads = [nn.Linear(3, 2)]
        self.x = glia.Parameter(rows(2))
        self.calls = glia.Buffer(0)

    def forward(self, x, power=1):
        if self.training:
            self.calls.assign(self.calls + 1)
        hidden = self.body(x).reshape(x.shape[0], 2, 3)
        y = self.heads[0](hidden) * self.x + self.heads[0].bias
        return y.sum(1) ** power / x.shape[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_built_in_layers_come_back_as_their_classes(path):
    model = nn.Sequential(nn.Linear(4, 3), nn.Residual(nn.Tanh(), scale=2), head=nn.Linear(3, 1))
    glia.save(model, path)
    loaded = glia.load_model(str(path))
    assert repr(loaded) == repr(model)
    assert not loaded.training
    same(loaded(x := rows(5, 4)), model(x))
    loaded.head = nn.Linear(3, 2)
    glia.save(loaded, path)
    assert glia.load_model(path)(x).shape == (5, 2)


def test_a_python_module_opens_without_its_class_at_any_batch_size(path):
    model = Net()
    model(rows(8, 4), power=2)
    glia.save(model, path)
    assert model.training and model.calls.item() == 1
    loaded = glia.load_model(path)
    model.eval()
    for count in 1, 3, 17:
        same(loaded(x := rows(count, 4)), model(x, power=2))
    assert loaded.state_dict().keys() == model.state_dict().keys()
    same(loaded.body[0].weight, model.body[0].weight)
    same(pickle.loads(pickle.dumps(loaded))(x), loaded(x))
    assert "output[2]" in repr(glia.Predictor(path))
    with pytest.raises(glia.Error):
        loaded(rows(3, 5))


def test_the_opened_module_trains_as_the_original_does(path):
    model, x = Net(), rows(5, 4)
    glia.save(model, path, rows(1, 4))
    assert model.calls.item() == 0
    loaded = glia.load_model(path).train()
    theirs, ours = (
        glia.grad((m(x) ** 2).sum(), dict(m.named_parameters())) for m in (loaded, model)
    )
    for name in ours:
        same(theirs[name], ours[name])
    assert loaded.calls.item() == 1
    same(loaded.body[1].running_mean, model.body[1].running_mean)


def test_ties_and_shared_layers_survive(path):
    class Twice(nn.Module):
        def __init__(self):
            self.a = self.b = nn.Linear(2, 2)
            self.weight = self.a.weight

        def forward(self, x):
            return {"x": self.b(self.a(x)) @ self.weight, "y": x}

    model, x = Twice(), rows(3, 2)
    glia.save(model, path, x)
    loaded = glia.load_model(path)
    assert loaded.weight is loaded.a.weight is loaded.b.weight
    for theirs, ours in zip(loaded(x), model(x).values(), strict=True):
        same(theirs, ours)


@pytest.mark.parametrize(("saved", "used"), [("float32", "float64"), ("float64", "float32")])
def test_an_opened_module_changes_its_dtype(path, saved, used):
    model, x = nn.Sequential(nn.Linear(2, 2), lambda x: x + np.float32([1, 2])), rows(3, 2)
    glia.save(model.to(saved), path, x.astype(saved))
    result = glia.load_model(path).to(used)(x.astype(used))
    assert result.dtype == used
    same(result, model(x))


def test_other_axes_are_dynamic_on_request(path):
    model = nn.Lambda(lambda x: x.sum(1) / x.shape[1])
    glia.save(model, path, rows(2, 3))
    with pytest.raises(glia.Error):
        glia.load_model(path)(rows(2, 5))
    glia.save(model, path, rows(2, 3), dynamic_axes={"input": ["batch", "time"]})
    same(glia.load_model(path)(x := rows(4, 5)), x.mean(1))
    with pytest.raises(ValueError, match="the inputs are"):
        glia.save(model, path, dynamic_axes={"y": ["batch"]})


def test_inputs_may_have_their_own_rows_or_none(path):
    class Operator(nn.Module):
        def forward(self, branch, trunk, weights):
            return (branch * weights) @ trunk.T

    glia.save(Operator(), path, (rows(4, 3), rows(5, 3), rows(3)))
    a, b, w = rows(2, 3), rows(7, 3), rows(3)
    same(glia.load_model(path)(a, b, w), (a * w) @ b.T)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x / len(x), r"test_files.py:\d+ has fixed a size"),
        (lambda x: x + rng.random(), "something else"),
        (lambda x: x if x.sum() > 0 else -x, r"test_files.py:\d+ reads a tensor"),
        (lambda x: x.reshape(3, 2), "other sizes"),
    ],
)
def test_what_no_graph_holds_is_refused_but_keeps_its_weights(path, function, cause):
    model = nn.Sequential(nn.Linear(2, 2), function)
    model(rows(3, 2))
    with pytest.raises(glia.Error, match=f"({cause}).*save_weights"):
        glia.save(model, path)
    assert not path.exists()
    glia.save_weights(model, path)
    other = nn.Sequential(nn.Linear(2, 2), function)
    glia.load(other, path)
    same(other[0].weight, model[0].weight)


def test_a_fixed_batch_can_be_asked_for(path):
    model = nn.Lambda(lambda x: x / len(x))
    glia.save(model, path, x := rows(3, 2), dynamic_axes={"input": []})
    same(glia.load_model(path)(x), x / 3)


def test_a_module_that_was_never_called_needs_examples(path):
    with pytest.raises(glia.Error, match="example_inputs"):
        glia.save(Net(), path)


def test_training_goes_on_exactly_from_a_file(path):
    x = rows(6, 4)

    def step(model, optimizer):
        return optimizer.minimize(lambda: (model(x) ** 2).mean()).item()

    first, second = Net(), Net()
    pairs = [(m, glia.optim.Adam(m.parameters(), lr=lr)) for m, lr in ((first, 0.1), (second, 1))]
    step(*pairs[0])
    glia.save(first, path, optimizer=pairs[0][1])
    glia.load(second, path, pairs[1][1])
    assert [step(*pairs[0]) for _ in range(3)] == [step(*pairs[1]) for _ in range(3)]


@pytest.mark.parametrize("is_recordable", [True, False])
def test_a_checkpoint_resumes_and_opens_if_it_can(path, is_recordable):
    x, y = rows(16, 2), rows(16, 1)

    def trained(epochs, **options):
        glia.manual_seed(0)
        last = glia.tanh if is_recordable else lambda x: x / len(x)
        model = nn.Sequential(nn.Linear(2, 1), last)
        if epochs > 1:
            model(x[:3])
        glia.train(model, (x, y), epochs=epochs, batch_size=8, progress=False, **options)
        return model

    trained(1, checkpoint=path)
    resumed = trained(3, checkpoint=glia.Checkpoint(path, resume=True))
    np.testing.assert_array_equal(resumed[0].weight.numpy(), trained(3)[0].weight.numpy())
    if is_recordable:
        same(glia.load_model(path)(x), resumed(x))
    else:
        with pytest.raises(glia.InputError, match="written in Python"):
            glia.load_model(path)


def test_onnx(tmp_path):
    model, x = Net().eval(), rows(7, 4)
    model(rows(3, 4), power=2)
    try:
        glia.export_onnx(model, tmp_path / "a.onnx")
    except glia.Error as error:
        if "built without" not in str(error):
            raise
        pytest.skip(str(error))
    same(glia.load_model(tmp_path / "a.onnx")(x), model(x, power=2))
    glia.export_onnx(model.body, tmp_path / "b.onnx")
    same(glia.load_model(tmp_path / "b.onnx")(x), model.body(x))


def test_bad_paths_and_files(path):
    model = nn.Linear(1, 1)
    for action in (
        glia.load_model,
        lambda p: glia.load(model, p),
        lambda p: glia.save(model, p / "x"),
    ):
        with pytest.raises(FileNotFoundError):
            action(path)
    path.write_bytes(b"no model")
    with pytest.raises(glia.InputError):
        glia.load_model(path)
    with pytest.raises(TypeError, match="Module"):
        glia.save({}, path)


class Features(nn.Module):
    def __init__(self, activation=glia.tanh, seed=0):
        self.directions = np.random.default_rng(seed).standard_normal((2, 3))
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm(3), nn.Dropout(0.5))
        self.activation = activation

    def forward(self, x):
        self.latest = self.activation(self.layers(glia.sin(x @ self.directions)))
        return self.latest + glia.rand(self.latest.shape)


def test_code_that_gives_other_results_is_refused(path):
    model = Features()
    model(rows(5, 2))
    glia.save(model, path)
    for other in (Features(activation=glia.relu), Features(seed=1)):
        other.layers[1].eval()
        before = other.layers[0].weight.tolist()
        with pytest.raises(glia.InputError, match="compare=False"):
            glia.load(other, path)
        assert other.layers[0].weight.tolist() == before
        assert [each.training for each in other.modules()] == [True, True, True, False, True]
        glia.load(other, path, compare=False)
        same(other.layers[0].weight, model.layers[0].weight)
    rewritten = Features(activation=lambda x: 2 * glia.sigmoid(2 * x) - 1).to("float64")
    glia.manual_seed(1)
    glia.load(rewritten, path)
    assert glia.rand(()).item() == glia.Generator(seed=1).uniform(()).item()
    same(rewritten.layers[0].weight, model.layers[0].weight)


def test_saving_leaves_the_attributes_as_they_were(path):
    model = Features()
    model(rows(5, 2))
    latest = model.latest
    glia.save(model, path, rows(3, 2))
    assert model.latest is latest


def test_numpy_takes_the_sizes_of_a_recording(path):
    def scaled(x):
        y = 2 * x
        return y / np.sqrt(y.shape[0]) * np.log(y.shape[1]) + np.arange(3.0) / y.shape[1]

    glia.save(nn.Lambda(scaled), path, rows(4, 3))
    same(glia.load_model(path)(x := rows(9, 3)), scaled(x))
