import pickle
from concurrent.futures import ThreadPoolExecutor

import glia
import numpy as np
import pytest
from glia import nn

RANDOM = np.random.default_rng(0)
INPUTS = {"velocity": RANDOM.normal(size=(40, 3)), "pressure": 1e5 + RANDOM.normal(size=40)}
OUTPUTS = {"drag": RANDOM.normal(size=40), "force": RANDOM.normal(size=(40, 2))}
JOINED = np.column_stack(list(INPUTS.values()))


@pytest.fixture(scope="module")
def closure():
    network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
    network.to(glia.float64)
    model = network.with_signature(glia.signature_of(INPUTS, OUTPUTS))
    glia.train(model, INPUTS | OUTPUTS)
    return glia.Predictor(model)


def test_plain_module_gives_its_own_function():
    layer = nn.Linear(4, 2)
    x = RANDOM.normal(size=(600, 8))
    read_only = np.broadcast_to(x[0, :4], (5, 4))
    for view in (x[:, :4], x[::-2, ::2], x.T[:4].T, read_only, x[:0, :4], x[:, :4].astype(">f4")):
        result = glia.Predictor(layer)(view)
        assert result.flags.writeable
        expected = view @ layer.weight.numpy().T + layer.bias.numpy()
        np.testing.assert_allclose(result, expected, atol=1e-5)


def test_inputs_go_by_name_or_by_position(closure):
    named = closure(pressure=INPUTS["pressure"], velocity=INPUTS["velocity"])
    assert {name: y.shape for name, y in named.items()} == {"drag": (40,), "force": (40, 2)}
    np.testing.assert_equal(closure(INPUTS | OUTPUTS), named)
    np.testing.assert_array_equal(closure(JOINED), np.column_stack(list(named.values())))
    np.testing.assert_array_equal(closure(*INPUTS.values()), closure(JOINED))
    assert repr(closure) == "Predictor(velocity[3], pressure -> drag, force[2])"
    with pytest.raises(glia.InputError, match="pressure"):
        closure(velocity=INPUTS["velocity"])
    with pytest.raises(glia.InputError, match="samples"):
        closure(INPUTS | {"pressure": np.ones(1)})


def test_derivatives_agree_with_differences(closure):
    dx, dy = RANDOM.normal(size=(40, 4)), RANDOM.normal(size=(40, 3))
    differences = (closure(JOINED + 1e-4 * dx) - closure(JOINED - 1e-4 * dx)) / 2e-4
    jacobians = closure.jacobian(INPUTS)
    np.testing.assert_allclose(np.einsum("soi,si->so", jacobians, dx), differences, atol=1e-6)
    np.testing.assert_allclose(closure.tangent(JOINED, dx), differences, atol=1e-6)
    np.testing.assert_allclose(closure.adjoint(JOINED, dy), np.einsum("soi,so->si", jacobians, dy))
    by_name = closure.adjoint(INPUTS, {"drag": np.ones(40)})
    np.testing.assert_allclose(by_name["pressure"], jacobians[:, 0, 3])


def test_in_range_knows_the_training_data(closure):
    moved = JOINED.copy()
    moved[7, 3] += 100
    np.testing.assert_array_equal(closure.in_range(moved), np.arange(40) != 7)


def test_pickles_and_serves_threads(closure):
    copy = pickle.loads(pickle.dumps(closure))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda count: copy(JOINED[:count]), range(1, 41)))
    for count, result in enumerate(results, 1):
        np.testing.assert_array_equal(result, closure(JOINED[:count]))


@pytest.fixture(scope="module")
def columns():
    xr = pytest.importorskip("xarray")
    temperature = 280 + RANDOM.normal(size=(5, 3, 3))
    return xr.Dataset(
        {
            "T": (("time", "level", "lat"), temperature, {"units": "K"}),
            "height": ("lat", [0.0, 300, 2000], {"units": "m"}),
            "flux": (("time", "edge", "lat"), np.diff(temperature, axis=1), {"units": "W m-2"}),
            "heating": (("time", "level", "lat"), temperature**2, {"units": "K s-1"}),
        },
        {
            "time": np.arange("2001-01", "2001-06", dtype="M8[M]").astype("M8[ns]"),
            "level": ("level", [200.0, 500, 850], {"units": "hPa"}),
            "edge": ("edge", [350.0, 675], {"units": "hPa"}),
            "lat": ("lat", [-30.0, 0, 30], {"units": "degrees_north"}),
        },
    )


@pytest.fixture(scope="module")
def emulator(columns):
    sides = columns[["T", "height"]], columns[["flux", "heating"]]
    model = nn.Linear(4, 5).with_signature(glia.signature_of(*sides, sample_dims=["time", "lat"]))
    glia.train(model, columns.transpose("lat", "edge", "level", "time"))
    return glia.Predictor(model)


def run_on(data, targets, loss="mse", **keys):
    pytest.importorskip("netCDF4")
    section = {"file": data, "targets": targets, "sample_dims": ["time", "lat"], **keys}
    job = {"data": section, "model": {"layers": ["linear"]}, "train": {"epochs": 1, "loss": loss}}
    return glia.Predictor(glia.run_job(job).model)


def test_data_set_goes_by_names_and_keeps_coordinates(columns, emulator):
    result = emulator(columns[["height", "T"]])
    column = emulator(T=columns["T"].values[4:, :, 1], height=[300.0])
    np.testing.assert_allclose(result.heating[4, :, 1], column["heating"][0], rtol=1e-6)
    np.testing.assert_allclose(result.flux[4, :, 1], column["flux"][0], atol=1e-5)
    for name in ("flux", "heating"):
        assert result[name].copy(data=columns[name].values).identical(columns[name])
    assert emulator.in_range(columns).all()

    # Both dimensions have three entries, so only their names tell them apart.
    turned = emulator(columns.transpose("lat", "level", ...).expand_dims(member=2))
    assert turned.heating.dims == ("member", "lat", "level", "time")
    assert abs(turned.flux - result.flux).max() < 1e-5
    assert abs(emulator(columns.isel(time=2, lat=0)).flux - result.flux[2, :, 0]).max() < 1e-5
    assert emulator(columns.isel(time=slice(0))).flux.shape == (0, 2, 3)


def test_labelled_arrays_never_go_by_position(columns, emulator):
    turned = columns.transpose("lat", "time", ...)
    expected = emulator(turned)
    assert emulator(T=turned["T"], height=turned.height).identical(expected)
    assert emulator(turned["T"], turned.height).identical(expected)
    with pytest.raises(TypeError, match="height"):
        emulator(T=turned["T"], height=np.zeros(3))

    trainer = glia.Trainer(emulator.model)
    loss = pytest.approx(trainer.evaluate(columns).loss)
    assert trainer.evaluate(dict(turned)).loss == loss
    assert trainer.evaluate((columns[["height", "T"]], turned[["heating", "flux"]])).loss == loss


def test_columns_of_a_table_go_by_name():
    table = pytest.importorskip("pandas").DataFrame(JOINED[:, :3], columns=["a", "b", "c"])
    model = nn.Linear(2, 1).with_signature(glia.signature_of(table[["a", "b"]], table[["c"]]))
    glia.train(model, table)
    errors = (glia.Predictor(model)(table[["b", "a"]])["c"] - table.c) / table.c.std(ddof=0)
    result = glia.Trainer(model).evaluate((table[["b", "a"]], table[["c"]]))
    assert result.loss == pytest.approx((errors**2).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ds: ds.drop_vars("height"), "no variable 'height'"),
        (lambda ds: ds.rename(level="z"), "level"),
        (lambda ds: ds.isel(level=[2, 1, 0]), "order"),
        (lambda ds: ds.isel(level=[0, 1]), "shape"),
        (lambda ds: ds.assign_coords(level=[300, 600, 950]), "300"),
        (lambda ds: ds.assign(T=ds["T"].assign_attrs(units="degC")), "degC"),
        (lambda ds: ds.assign(height=ds.height * ds.level.drop_attrs()), "level"),
        (lambda ds: ds.assign(T=ds["T"].where(ds.lat != 0)), "time=0, lat=1"),
    ],
)
def test_data_set_that_does_not_fit_is_refused(columns, emulator, change, cause):
    with pytest.raises(glia.InputError, match=cause):
        emulator(change(columns))


def test_derivatives_on_a_data_set(columns, emulator):
    jacobians = emulator.jacobian(columns)
    assert jacobians.dims == ("time", "lat", "output", "input")
    ones = (0 * columns + 1).transpose("lat", ...)
    slopes = jacobians.sel(output=["flux.0", "flux.1"], input="height")
    tangent = emulator.tangent(columns, ones[["height"]])
    np.testing.assert_allclose(tangent.flux.transpose(..., "edge"), slopes, rtol=1e-5)
    adjoint = emulator.adjoint(columns, ones[["flux"]])
    np.testing.assert_allclose(adjoint.height, slopes.sum(["time", "output"]), rtol=1e-5)
    assert adjoint["T"].dims == columns["T"].dims
    with pytest.raises(ValueError, match="lat"):
        emulator.tangent(columns, ones[["T"]].isel(lat=[2, 1, 0]))


@pytest.mark.parametrize("missing", ["drop", "mask"])
def test_gaps_follow_the_job(columns, missing):
    predictor = run_on(columns[["T", "flux"]], "flux", missing=missing)
    gappy = columns.copy(deep=True)
    gappy["T"][0, :, 0] = gappy["T"][1, 1, 1] = np.nan
    flux = predictor(gappy).flux
    expected = [[0, 0], [1, 1]] if missing == "drop" else [[0, 0]]
    assert np.argwhere(flux.isnull().any("edge").values).tolist() == expected
    np.testing.assert_allclose(flux[2:], predictor(columns).flux[2:], atol=1e-5)
    assert not predictor.in_range(gappy)[0, 0]


def test_times_are_counted_as_in_training_and_classes_are_labelled(columns):
    flags = {"flag_values": [0, 1, 2], "flag_meanings": "calm windy stormy"}
    regime = (("time", "lat"), np.arange(15).reshape(5, 3) % 3, flags)
    data = columns[["T"]].assign(regime=regime)
    predictor = run_on(data, "regime", "cross_entropy", inputs=["T", "time"])
    result = predictor(data).probability
    assert result.class_name.values.tolist() == ["calm", "windy", "stormy"]
    assert predictor.inputs[1].units.startswith("days since 2001-01-01")
    last = predictor(T=data["T"].values[4:, :, 0], time=[120])["probability"][0]
    np.testing.assert_allclose(result[4, :, 0], last, rtol=1e-5)
    hours = ("time", 24.0 * np.array([1, 32, 60, 91, 121]), {"units": "hours since 2000-12-31"})
    np.testing.assert_array_equal(predictor(data.assign_coords(time=hours)).probability, result)


def test_binary_probability_has_the_dimensions_of_its_labels(columns):
    data = columns[["T"]].assign(rain=(columns["T"].mean("level") > 280).astype(int))
    predictor = run_on(data, "rain", "binary_cross_entropy_with_logits")
    result = predictor(data).probability
    assert result.dims == data.rain.dims
    np.testing.assert_allclose(result[:, 0], predictor(data["T"].values[:, :, 0]).ravel(), 1e-5)


def test_dynamic_axes_take_another_grid(columns):
    sides = columns["T"], columns["heating"]
    signature = glia.signature_of(*sides, dynamic=["lat"], normalize="none")
    predictor = glia.Predictor(nn.Conv1d(3, 3, 1).with_signature(signature))
    coarse = columns.isel(lat=[0, 2])
    result = predictor(coarse["T"].transpose("lat", ...)).heating
    assert result.lat.identical(coarse.lat)
    expected = predictor(columns).heating.isel(lat=[0, 2])
    np.testing.assert_allclose(result.transpose(*expected.dims), expected, rtol=1e-5)


def test_module_in_python_needs_no_signature_for_several_inputs_and_outputs():
    class Pair(nn.Module):
        def __init__(self):
            self.table = nn.Embedding(4, 3)

        def forward(self, x, ids, factor=2):
            return x * self.table(ids), factor * x.sum(1)

    model = Pair()
    predictor, table = glia.Predictor(model), model.table.weight.numpy()
    for rows in 5, 2:
        x, ids = np.random.default_rng(0).normal(size=(rows, 3)), np.arange(rows) % 4
        product, total = predictor(x, ids)
        np.testing.assert_allclose(product, x * table[ids], rtol=1e-5)
        np.testing.assert_allclose(total, 2 * x.sum(1), rtol=1e-5)
    np.testing.assert_array_equal(predictor(ids=ids, x=x)["output_1"], total)
    np.testing.assert_allclose(glia.Predictor(model.table)(ids), table[ids])
