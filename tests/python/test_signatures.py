import pickle

import glia
import numpy as np
import pytest
from glia import nn

PRESSURE = {"shape": [], "normalize": "standard", "shift": [1e9], "scale": [0.5], "units": "Pa"}
RAIN = {"normalize": "standard", "shift": [10], "scale": [2]}
T, P = np.arange(6.0).reshape(2, 3), 1e9 + np.array([0.5, 1.5])


class Column(nn.Module):
    def __init__(self):
        self.gain = glia.Parameter(1.0)

    def forward(self, T, p):
        return self.gain * (T.sum(1) + p.reshape(-1))


def column():
    return Column().with_signature({"T": [3], "p": PRESSURE}, {"rain": RAIN})


def flat(x):
    return x.numpy().ravel()


EXPECTED = 10 + 2 * (T.sum(1) + np.array([1, 3]))


def test_float64_reaches_the_normalisation_whole():
    model = column()
    for result in model(T, P), model(p=P, T=T), model({"T": T, "p": P}):
        np.testing.assert_array_equal(flat(result), EXPECTED)
    with pytest.raises(TypeError, match="by name"):
        model(T, pressure=P)


def test_the_network_is_shared():
    model = column()
    network = model.without_signature()
    assert type(model) is type(network) is Column
    assert network.signature is None
    assert model.signature["inputs"][1]["units"] == "Pa"
    network.gain = glia.Parameter(0.0)
    network.eval()
    assert not model.training
    np.testing.assert_array_equal(flat(model(T, P)), [10, 10])


def test_short_forms():
    model = nn.Linear(2, 1).with_signature(["a", "b"], "c", normalize="minmax")
    assert model.signature["input_ports"][0]["fields"] == ["a", "b"]
    assert model.signature["outputs"][0]["normalize"] == "minmax"
    assert model.with_signature(model.signature).signature == model.signature
    assert "inputs=['a', 'b']" in repr(model)
    joined = nn.Lambda(lambda x: x.sum(1)).with_signature(["a", "b"], "c")
    assert joined([1.0], [2.0]).item() == 3
    with pytest.raises(glia.InputError, match="units"):
        model.with_signature({"a": {"unit": "m"}, "b": []}, "c")
    with pytest.raises(glia.Error, match="does not fit"):
        nn.Linear(2, 1).with_signature(["a", "b", "c"], "d")


def test_fields_are_laid_out_for_the_first_layer_of_a_sequential():
    network = nn.Sequential(nn.Dropout(), nn.Conv1d(2, 1, 1), glia.tanh)
    model = network.with_signature({"T": [3], "q": [3]}, {"heating": [3]})
    assert model.signature["input_ports"][0]["network_shape"] == [2, 3]


def test_files_copies_and_states_keep_it(tmp_path):
    model = column()
    glia.save(model.clone(), tmp_path / "model")
    unfitted = [Column().with_signature({"T": [3], "p": []}, "rain") for _ in range(2)]
    glia.load(unfitted[0], tmp_path / "model")
    unfitted[1].load_state_dict(model.state_dict())
    for each in glia.load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model)), *unfitted:
        np.testing.assert_array_equal(flat(each(T, P)), EXPECTED)
    with pytest.raises(glia.InputError, match="normalised"):
        Column().load_state_dict(model.state_dict())


def test_a_child_keeps_its_own(tmp_path):
    class Outer(nn.Module):
        def __init__(self):
            self.inner = column()

        def forward(self, T, p):
            return -self.inner(T, p)

    glia.save(Outer(), tmp_path / "model", (T, P))
    np.testing.assert_array_equal(flat(glia.load_model(tmp_path / "model")(T, P)), -EXPECTED)


def test_a_dynamic_axis_of_a_field_stays_dynamic_in_the_file(tmp_path):
    model = nn.Lambda(lambda u: u / u.shape[1]).with_signature({"u": [None]}, {"v": [None]})
    glia.save(model, tmp_path / "model")
    np.testing.assert_allclose(glia.load_model(tmp_path / "model")(np.ones((1, 8))), 1 / 8)


def test_an_ensemble_gives_the_mean_and_the_spread():
    members = [column(), column()]
    members[1].gain.assign(3.0)
    ensemble = nn.make_ensemble(members)
    assert [field["name"] for field in ensemble.signature["outputs"]] == ["rain", "rain_spread"]
    np.testing.assert_allclose(flat(ensemble(T, P)[0]), 2 * EXPECTED - 10)


def test_names_in_another_order_than_in_forward_are_refused():
    class Column(nn.Module):
        def forward(self, heat, water):
            return {"rain": water * 2, "warming": heat * 3}

    model = Column().with_signature(["heat", "water"], ["rain", "warming"])
    assert [y.item() for y in model(water=[1.0], heat=[10.0])] == [2, 30]
    with pytest.raises(glia.InputError, match="one order"):
        Column().with_signature(["water", "heat"], ["rain", "warming"])
    with pytest.raises(glia.Error, match="one order"):
        Column().with_signature(["heat", "water"], ["warming", "rain"])(water=[1.0], heat=[10.0])
