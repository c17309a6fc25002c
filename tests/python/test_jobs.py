import signal

import glia
import numpy as np
import pytest

SPEED = np.linspace(20, 80, 64)
ARRAYS = {"speed": SPEED, "drag": 0.3 * SPEED**2}
JOB = {
    "data": {"file": ARRAYS, "targets": "drag"},
    "validation": {"fraction": 0.25},
    "model": {"layers": [{"type": "linear", "out": 8}, "tanh", "linear"]},
    "train": {"epochs": 4, "batch": 16},
}
JOB_FILE = """
[data]
file = "drag.npz"
targets = "drag"
[validation]
fraction = 0.25
[model]
layers = [{ type = "linear", out = 8 }, "tanh", "linear"]
[train]
epochs = 100
batch = 16
"""


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_dict_with_arrays_equals_a_job_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = glia.run_job(JOB)
    assert list(tmp_path.iterdir()) == []
    assert result.scores["val_loss"] == result.history["val_loss"][3]
    assert result.job["model"]["layers"][2]["out"] == 1
    assert "epoch 4/4" in repr(result)

    np.savez("drag.npz", **ARRAYS)
    (tmp_path / "job.toml").write_text(JOB_FILE)
    lines = []
    from_file = glia.run_job("job.toml", "run", settings={"train.epochs": 4}, log=lines.append)
    assert from_file.history.batch_losses == result.history.batch_losses
    assert any(line.startswith("epoch 4/4") for line in lines)
    np.testing.assert_array_equal(glia.Predictor("run")(SPEED), glia.Predictor(result.model)(SPEED))


def test_ctrl_c_stops_a_job_that_resumes_exactly(tmp_path):
    def press(progress):
        if progress.step == 5:
            signal.raise_signal(signal.SIGINT)

    for out in (None, tmp_path / "run"):
        with pytest.raises(KeyboardInterrupt, match="after step 5"):
            glia.run_job(JOB, out, callbacks=[glia.Callback(on_step=press)])
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.raises(glia.InputError, match="already holds"):
        glia.run_job(JOB, out)
    resumed, whole = glia.run_job(JOB, out, resume=True), glia.run_job(JOB, tmp_path / "whole")
    assert resumed.history.timing.samples == 7 * 16
    assert (out / "metrics.csv").read_text() == (tmp_path / "whole/metrics.csv").read_text()
    assert resumed.scores == whole.scores


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_scheduler_signal_leaves_a_checkpoint_and_differs_from_ctrl_c(tmp_path, number):
    before = signal.getsignal(number)
    send = glia.Callback(on_epoch=lambda _: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit) as caught:
        glia.run_job(JOB, tmp_path, on_signal=True, callbacks=[send])
    assert number == signal.SIGINT or (type(caught.value), caught.value.code) == (
        glia.Terminated,
        75,
    )
    assert len(caught.value.history.batch_losses) == 3
    assert signal.getsignal(number) is before
    assert glia.run_job(JOB, tmp_path, resume=True).history.timing.samples == 9 * 16


def test_scheduler_signal_ends_a_whole_ensemble(tmp_path):
    job, epochs = JOB | {"ensemble": {"members": 3}}, []

    def send(progress):
        epochs.append(progress.epoch)
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(glia.Terminated):
        glia.run_job(job, tmp_path / "a", on_signal=True, callbacks=[glia.Callback(on_epoch=send)])
    assert epochs == [1]
    assert glia.run_job(job, tmp_path / "a", resume=True).scores == glia.run_job(job).scores


def test_each_member_of_an_ensemble_reports_its_own_history():
    seen = []
    note = glia.Callback(on_end=lambda progress: seen.append(progress.history["train_loss"]))
    result = glia.run_job(JOB | {"ensemble": {"members": 2}}, callbacks=[note])
    assert seen[0] != seen[1]
    np.testing.assert_allclose(np.mean(seen, 0), result.history["train_loss"])
    assert set(glia.Predictor(result.model)(speed=SPEED)) == {"drag", "drag_spread"}


def test_faults_are_named():
    with pytest.raises(glia.InputError, match="epochs"):
        glia.run_job(JOB | {"train": {"epohcs": 1}})
    with pytest.raises(glia.InputError, match=r"absent\.toml"):
        glia.run_job("absent.toml")
    with pytest.raises(TypeError, match="object"):
        glia.run_job(JOB | {"train": {"epochs": object()}})
    with pytest.raises(ZeroDivisionError):
        glia.run_job(JOB, log=lambda line: 1 / 0)
