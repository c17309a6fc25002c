"""The names, labels and texts of pandas and xarray count, or else the call is refused."""

import glia
import numpy as np
import pytest
from glia import nn

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")

INPUTS, CLASSES = ["cape", "month", "surface"], ["calm", "severe, wet", "storm"]


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    cape = random.uniform(0, 3000, 30)
    return pd.DataFrame(
        {
            "cape": cape,
            "month": random.integers(1, 13, 30),
            "surface": random.choice(["sea", "land"], 30),
            "regime": np.array(CLASSES)[(cape // 1000).astype(int)],
        }
    )


def linear(inputs, outputs):
    glia.manual_seed(0)
    return nn.Linear(inputs, outputs)


def classifier(inputs, outputs):
    return linear(4, 3).with_signature(glia.signature_of(inputs, outputs))


def logits(model, table):
    numbers = table[["cape", "month"]]
    features = np.c_[
        (numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(table.surface)
    ]
    weight, bias = (each.numpy() for each in model.parameters())
    return features @ weight.T + bias


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.assign(station="a", day=pd.Timestamp("2000")),
        lambda table: table.convert_dtypes().astype({"regime": "category"}),
        lambda table: (table[INPUTS[::-1]], table.regime),
        lambda table: (tuple(table[name] for name in INPUTS), table.regime.tolist()),
        lambda table: table.to_xarray(),
    ],
)
def test_texts_are_classes_in_sorted_order(table, form):
    model = classifier(table[INPUTS], table.regime)
    right = softmax(logits(model, table))[np.arange(30), table.regime.map(CLASSES.index)]
    assert glia.train(model, form(table)).batch_losses == pytest.approx([-np.log(right).mean()])


def test_every_way_to_predict_goes_by_names(table):
    data = table.to_xarray()
    model = classifier(data[INPUTS], data.regime)
    glia.train(model, table)
    expected, shuffled = logits(model, table), table[table.columns[::-1]].assign(station="a")
    np.testing.assert_allclose(glia.predict(model, shuffled), expected, atol=1e-5)
    np.testing.assert_allclose(model(shuffled), expected, atol=1e-5)
    probabilities = glia.Predictor(model)(shuffled)["probability"]
    np.testing.assert_allclose(probabilities, softmax(expected), atol=1e-5)
    with pytest.raises(glia.InputError, match="'surface' holds 'ice'"):
        glia.Predictor(model)(table.assign(surface="ice"))
    with pytest.raises(glia.InputError, match="'month' is missing"):
        glia.Predictor(model)(shuffled.drop(columns="month"))


def test_job_takes_a_table_with_texts(table):
    job = {"model": {"layers": ["linear"]}, "train": {"epochs": 1, "loss": "cross_entropy"}}
    data = {"file": table, "inputs": INPUTS, "targets": "regime"}
    model = glia.run_job(job | {"data": data}).model
    assert glia.Predictor(model).outputs[0].classes == tuple(CLASSES)
    np.testing.assert_allclose(glia.predict(model, table), logits(model, table), atol=1e-5)
    with pytest.raises(glia.InputError, match="numbers as texts"):
        glia.run_job(job | {"data": data | {"file": table.assign(regime="01")}})


def test_validation_table_goes_by_the_columns_of_training(table):
    x, y = table[["cape", "month"]].assign(is_sea=table.surface == "sea"), table.month
    same, reversed_ = (
        glia.train(linear(3, 1), (x, y), validation=(each, y))["val_loss"]
        for each in (x, x[x.columns[::-1]])
    )
    assert same == reversed_


def test_rows_in_another_order_are_refused_but_later_rows_are_not(table):
    x, y = table[["cape"]], table.month
    named = linear(1, 1).with_signature(glia.signature_of(x, y))
    for model in linear(1, 1), named:
        with pytest.raises(glia.InputError, match="different orders"):
            glia.train(model, (x, y[::-1]))
        assert glia.train(model, (x[:-1], y[1:])).timing.samples == 29


def test_dimensions_of_xarray_are_never_read_by_position():
    square = xr.DataArray(np.eye(3), {"lat": [0.0, 30, 60]}, ("level", "lat"), attrs={"units": "K"})
    signature = glia.signature_of(
        {"T": square, "lat": square.lat}, {"dT": square}, sample_dims="lat"
    )
    assert [(f["name"], f["shape"], f["units"]) for f in signature["inputs"]] == [
        ("T", [3], "K"),
        ("lat", [], ""),
    ]
    model = linear(4, 3).with_signature(signature)
    with pytest.raises(TypeError, match="Predictor"):
        model(square, square.lat)
    data = xr.Dataset({"T": square, "dT": square})
    with pytest.raises(glia.InputError, match="'sample_weight'"):
        glia.train(model, data.assign(sample_weights=data.lat))
    with pytest.raises(glia.InputError, match="different coordinates"):
        glia.train(model, (data[["T"]], data[["dT"]].sortby("lat", ascending=False)))
    with pytest.raises(glia.InputError, match="different coordinates"):
        glia.train(linear(3, 3), (square.T, square.T[::-1]))
    with pytest.raises(glia.InputError, match="must come first"):
        glia.train(linear(3, 3), (square.T, square))


def test_a_land_mask_is_not_taken_for_that_of_the_loss():
    data = xr.Dataset({"x": ("cell", [1.0, 2, 3]), "y": ("cell", [1.0, 2, 1e6])})
    model = linear(1, 1).with_signature(["x"], ["y"], normalize="none")
    with pytest.raises(glia.InputError, match="loss_mask"):
        glia.train(model, data.assign(mask=data.y < 5))
    for masked in data.assign(loss_mask=data.y < 5), data.assign(loss_mask=data.y < 5).to_pandas():
        assert glia.train(model, masked).batch_losses[0] < 100
