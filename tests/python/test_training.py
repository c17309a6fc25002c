import gc
import io
import os
import signal
import sys
import threading
import weakref

import glia
import numpy as np
import pytest
from glia import nn, optim

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(96, 3))
Y = X @ [1.0, -2.0, 0.5]


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def make_model(outputs=1, dropout=0.0):
    glia.manual_seed(1)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, outputs))


def weights(model):
    return np.concatenate([np.ravel(each.numpy()) for each in model.parameters()])


def losses_on(data, **options):
    return glia.train(make_model(), data, epochs=2, seed=0, **options).batch_losses


def ctrl_c_at(step, times=1):
    def press(progress):
        for _ in range(times if progress.step == step else 0):
            signal.raise_signal(signal.SIGINT)

    return glia.Callback(on_step=press)


def test_takes_the_steps_of_gradient_descent():
    model = nn.Linear(3, 1, bias=False)
    w = model.weight.numpy()[0].astype(float)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    history = glia.train(model, (X, Y), optimizer, steps=4, batch_size=96)
    for loss in history.batch_losses:
        assert loss == pytest.approx(np.mean((X @ w - Y) ** 2), rel=1e-5)
        w = w - 0.1 * 2 * X.T @ (X @ w - Y) / 96
    assert len(history.batch_losses) == 4
    np.testing.assert_allclose(model.weight.numpy()[0], w, rtol=1e-5)


def test_all_forms_of_the_data_train_alike():
    expected = losses_on((X.astype(np.float32), Y.astype(np.float32)[:, None]))
    assert losses_on((X, Y)) == expected
    assert losses_on((X.tolist(), Y.astype(">f8"))) == expected
    assert losses_on((np.asfortranarray(X), glia.tensor(Y))) == expected
    assert losses_on({"inputs": X, "targets": Y}) == expected
    assert losses_on(glia.Dataset(96, lambda indices: (X[indices], Y[indices]))) == expected


@pytest.mark.parametrize(
    "loss", ["mse", glia.mse_loss, lambda p, t: (p - t) ** 2, lambda p, t: ((p - t) ** 2).mean()]
)
def test_all_forms_of_a_loss_train_alike(loss):
    options = {"batch_size": 20, "accumulate": 2}
    assert losses_on((X, Y), loss=loss, **options) == pytest.approx(
        losses_on((X, Y[:, None]), **options), rel=1e-5
    )


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "uint32", "int64", "uint64"])
def test_integer_labels_train_a_classifier(dtype):
    labels, model = X.argmax(1), make_model(3)
    logits = glia.predict(model, X)
    expected = np.mean(np.log(np.exp(logits).sum(1)) - logits[range(96), labels])
    history = glia.train(model, (X, labels.astype(dtype)), batch_size=96)
    assert history.batch_losses == pytest.approx([expected], rel=1e-5)


def test_labels_train_under_a_signature():
    inputs, labels = {"x": X}, {"kind": X.argmax(1)}
    model = make_model(3).with_signature(glia.signature_of(inputs, labels, loss="cross_entropy"))
    history = glia.train(model, inputs | labels, validation=inputs | labels)
    chances = glia.Predictor(model)(inputs)["probability"][range(96), labels["kind"]]
    assert history["val_loss"] == pytest.approx([-np.log(chances).mean()], rel=1e-5)


def test_a_column_is_not_broadcast_even_if_the_model_cannot_be_traced():
    class Branching(nn.Module):
        def __init__(self):
            self.layer = make_model()

        def forward(self, x):
            return self.layer(x) if x.max().item() < 100 else None

    options = {"loss": lambda p, t: (p - t) ** 2, "compile": False, "epochs": 2, "seed": 0}
    history = glia.train(Branching(), (X, Y), **options)
    assert history.batch_losses == pytest.approx(losses_on((X, Y)), rel=1e-5)


def test_whole_numbers_and_bools_serve_as_real_targets():
    assert losses_on((X, np.arange(96))) == losses_on((X, np.arange(96.0)))
    binary = {"loss": "binary_cross_entropy_with_logits"}
    assert losses_on((X, Y > 0), **binary) == losses_on((X, 1.0 * (Y > 0)), **binary)


@pytest.mark.parametrize(
    ("data", "options", "kind", "cause"),
    [
        ((X, Y[:50]), {}, glia.Error, "50"),
        ((X, X), {}, glia.Error, r"\[32, 1\].*\[32, 3\]"),
        (X, {}, TypeError, "inputs, targets"),
        ((X, Y.astype(complex)), {}, TypeError, "complex"),
        ({"x": X, "y": Y}, {}, glia.InputError, "no signature"),
        ((X, Y * np.nan), {}, glia.Error, "NaN"),
        ((X, np.ma.masked_less(Y, 0)), {}, glia.Error, "NaN"),
        ((X, Y), {"loss": "mes"}, glia.InputError, "mse"),
        ((X, Y), {"loss": "mse", "objective": len}, TypeError, "not both"),
        ((X, Y), {"objective": lambda batch: 1.0}, TypeError, "Tensor"),
        ((X, Y), {"epochs": 0}, glia.Error, "at least 1"),
        ((X, Y), {"batch_size": -1}, glia.Error, "at least 1"),
        ((X, Y), {"metrics": {"mae": glia.l1_loss}}, glia.Error, "validation"),
        ((X, Y), {"callbacks": [print]}, TypeError, "on_epoch"),
        (
            {"inputs": X, "targets": Y, "sample_weight": Y**2},
            {"loss": lambda p, t: abs(p - t).mean()},
            glia.Error,
            "each element",
        ),
    ],
)
def test_refuses_with_the_cause(data, options, kind, cause):
    model = make_model()
    before = weights(model)
    with pytest.raises(kind, match=cause):
        glia.train(model, data, **options)
    np.testing.assert_array_equal(weights(model), before)


def test_history_has_terms_and_metrics():
    model = make_model()

    def objective(batch):
        points = glia.watch(batch["inputs"])
        values = model(points)[:, 0]
        slopes = glia.grad(values.sum(), points)
        return {"value": glia.mse_loss(values, batch["targets"]), "slope": (slopes**2).mean()}

    history = glia.train(model, (X, Y), objective=objective, epochs=7, validation=0.25)
    terms = np.add(history["val_loss.value"], history["val_loss.slope"])
    np.testing.assert_allclose(history["val_loss"], terms, rtol=1e-6)
    assert history.timing.samples == 7 * 72
    assert history.best_epoch == np.argmin(history["val_loss"])
    assert "21 steps" in repr(history)
    assert f"{history['val_loss'][-1]:#.4g}" in repr(history)

    metrics = {"mae": lambda p, t: np.abs(np.asarray(p) - np.asarray(t)).mean()}
    history = glia.train(model, (X, Y), validation=(X[:50], Y[:50]), metrics=metrics)
    errors = glia.predict(model, X[:50])[:, 0] - Y[:50]
    assert dict(history)["mae"] == pytest.approx([np.abs(errors).mean()], rel=1e-5)


def test_schedule_spans_the_run():
    rates = []
    note = glia.Callback(on_step=lambda progress: rates.append(float(progress.optimizer.lr)))
    glia.train(make_model(), (X, Y), epochs=2, schedule="cosine", callbacks=[note])
    assert rates == pytest.approx(1e-3 * (1 + np.cos(np.pi * np.arange(1, 7) / 6)) / 2)


@pytest.mark.parametrize("place", ["loss", "objective", "metrics", "callbacks", "data"])
def test_exceptions_come_out_unchanged(place):
    error = ZeroDivisionError("mine")

    def fail(*_):
        raise error

    special = {"callbacks": [glia.Callback(on_epoch=fail)], "data": glia.Dataset(5, fail)}
    options = {"data": (X, Y), "validation": (X, Y), place: special.get(place, fail)}
    with pytest.raises(ZeroDivisionError) as caught:
        glia.train(make_model(), **options)
    assert caught.value is error
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_callbacks_see_each_event_and_can_stop():
    seen = []

    class Spy(glia.Callback):
        def on_start(self, progress):
            seen.append((progress.total_epochs, progress.total_steps))

        def on_step(self, progress):
            seen.append(len(progress.history.batch_losses))
            progress.stop = progress.step == 4

        def on_end(self, progress):
            seen.append(progress.history["train_loss"])

    history = glia.train(make_model(), (X, Y), epochs=5, callbacks=[Spy()])
    assert seen == [(5, 15), 1, 2, 3, 4, history["train_loss"]]


def test_built_in_callbacks_keep_the_best_epoch(tmp_path):
    model, log = make_model(), io.StringIO()
    callbacks = [glia.early_stopping(2), glia.keep_best(), glia.log_epochs(log)]
    callbacks.append(glia.save_best(tmp_path / "best.safetensors"))
    history = glia.train(model, (X, Y), epochs=50, validation=(X, -Y), callbacks=callbacks)
    assert (history.best_epoch, len(history.epochs)) == (0, 3)
    assert np.mean((glia.predict(model, X)[:, 0] + Y) ** 2) == pytest.approx(history["val_loss"][0])
    saved = glia.load_model(tmp_path / "best.safetensors")
    np.testing.assert_array_equal(weights(saved), weights(model))
    assert log.getvalue().splitlines()[2].startswith("epoch 3/50  train_loss")


@pytest.mark.parametrize("step", [4, 6])
def test_ctrl_c_leaves_a_checkpoint_that_resumes_exactly(tmp_path, step):
    class Counter(glia.Callback):
        steps = 0

        def on_step(self, progress):
            self.steps += 1

        def on_save(self):
            return self.steps

        def on_resume(self, state):
            self.steps = state

    options = {"data": (X, Y), "epochs": 4, "validation": 0.2}
    whole = make_model(dropout=0.2)
    expected = glia.train(whole, **options)

    path = tmp_path / "checkpoint.safetensors"
    callbacks = [Counter(), ctrl_c_at(step)]
    with pytest.raises(KeyboardInterrupt, match=f"after step {step}") as caught:
        glia.train(make_model(dropout=0.2), **options, checkpoint=path, callbacks=callbacks)
    assert caught.value.history.batch_losses == expected.batch_losses[:step]
    assert len(caught.value.history.epochs) == 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    model, counter = make_model(dropout=0.2), Counter()
    resumed = glia.Checkpoint(path, resume=True)
    history = glia.train(model, **options, checkpoint=resumed, callbacks=[counter])
    assert (history.epochs, counter.steps) == (expected.epochs, 12)
    np.testing.assert_array_equal(weights(model), weights(whole))


def test_ctrl_c_reaches_a_loop_that_runs_no_python():
    model = make_model()
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    start = glia.Callback(on_start=lambda _: timer.start())
    with pytest.raises(KeyboardInterrupt) as caught:
        glia.train(model, (X, Y), epochs=10**9, callbacks=[start])
    twin = make_model()
    glia.train(twin, (X, Y), steps=len(caught.value.history.batch_losses))
    np.testing.assert_array_equal(weights(model), weights(twin))


def test_second_ctrl_c_does_not_wait():
    with pytest.raises(KeyboardInterrupt) as caught:
        glia.train(make_model(), (X, Y), callbacks=[ctrl_c_at(1, times=2)])
    assert not hasattr(caught.value, "history")


def test_own_signal_handler_decides_and_stays():
    heard = []

    def handler(number, frame):
        heard.append(number)

    before = signal.signal(signal.SIGINT, handler)
    try:
        history = glia.train(make_model(), (X, Y), callbacks=[ctrl_c_at(1)])
    finally:
        assert signal.signal(signal.SIGINT, before) is handler
    assert (heard, len(history.batch_losses)) == ([signal.SIGINT], 3)


def test_progress_bar_shows_only_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    for stream in (io.StringIO(), Terminal()):
        monkeypatch.setattr(sys, "stderr", stream)
        history = glia.train(make_model(), (X, Y), epochs=3)
        assert bool(stream.getvalue()) == stream.isatty()
    last = stream.getvalue().split("\r")[-1]
    assert last.startswith("epoch 3/3 ####")
    assert last.endswith("\n")
    assert f"train_loss {history['train_loss'][-1]:#.4g}" in last


def test_threads_train_at_once():
    models = [make_model() for _ in range(4)]
    options = {"data": (X, Y), "epochs": 3, "seed": 0, "loss": lambda p, t: (p - t) ** 2}
    threads = [threading.Thread(target=glia.train, args=[m], kwargs=options) for m in models[1:]]
    for thread in threads:
        thread.start()
    glia.train(models[0], **options)
    for thread, model in zip(threads, models[1:], strict=True):
        thread.join()
        np.testing.assert_array_equal(weights(model), weights(models[0]))


def test_a_module_in_python_trains_under_a_signature(tmp_path):
    class Law(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(2, 1)

        def forward(self, x):
            return self.mix(x)

    inputs, outputs = {"a": 1e5 + X[:, 0], "b": X[:, 1] / 1e3}, {"c": 300 + X[:, 0] - X[:, 1]}
    model = Law().with_signature(glia.signature_of(inputs, outputs))
    optimizer = optim.SGD(model.parameters(), lr=0.3)
    glia.train(model, (inputs, outputs), optimizer, epochs=30)
    glia.save(model, tmp_path / "law.safetensors")
    for source in (model, tmp_path / "law.safetensors"):
        np.testing.assert_allclose(glia.Predictor(source)(inputs)["c"], outputs["c"], atol=1e-4)


def test_trainer_steps_as_train_does_and_goes_on_from_a_file(tmp_path):
    expected = glia.train(make_model(), (X, Y), shuffle=False).batch_losses
    trainer = glia.Trainer(make_model(), metrics={"mae": glia.l1_loss})
    batches = [(X[i : i + 32], Y[i : i + 32]) for i in (0, 32, 64)]
    assert [trainer.step(batch).loss for batch in batches[:2]] == expected[:2]
    errors = glia.predict(trainer.model, X)[:, 0] - Y
    assert trainer.evaluate((X, Y)).metrics == {"mae": pytest.approx(np.abs(errors).mean())}

    trainer.save(tmp_path / "trainer.safetensors")
    later = glia.Trainer(tmp_path / "trainer.safetensors")
    with pytest.raises(glia.Error, match="not a finite number"):
        later.step((X, Y * np.nan))
    assert later.step(batches[2]).loss == trainer.step(batches[2]).loss == expected[2]
    np.testing.assert_array_equal(weights(later.model), weights(trainer.model))
    assert later.optimizer.step_count == 3


def test_trainer_in_a_cycle_is_collected_and_refuses_to_be_reentered():
    class Owner:
        def __init__(self):
            self.trainer = glia.Trainer(make_model(), objective=self.objective)

        def objective(self, batch):
            return self.trainer.step(batch)

    owner = Owner()
    with pytest.raises(RuntimeError, match="one call at a time"):
        owner.trainer.step({"x": X})
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_trainer_takes_labels_as_train_does():
    x, labels = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12) % 3
    history = glia.train(make_model(3), (x, labels), epochs=3, loss="cross_entropy")
    trainer = glia.Trainer(make_model(3))
    losses = [trainer.step((x, labels)).loss for _ in range(3)]
    assert losses == pytest.approx(history.batch_losses, rel=1e-5)


def test_whole_numbers_become_real_only_where_the_model_needs_that():
    class Mixed(nn.Module):
        def __init__(self):
            self.table, self.layer = nn.Embedding(4, 1), nn.Linear(3, 1)

        def forward(self, ids, counts):
            return self.table(ids) + self.layer(counts)

    ids, counts, y = np.arange(8) % 4, np.arange(24).reshape(8, 3), np.ones(8)
    model = Mixed()
    weight, bias, table = (x.numpy() for x in (*model.layer.parameters(), model.table.weight))
    linear = counts @ weight.T + bias
    np.testing.assert_allclose(glia.predict(model.layer, counts), linear, atol=1e-5)
    loss = glia.train(model, ((ids, counts), y)).batch_losses[0]
    assert loss == pytest.approx(np.mean((table[ids] + linear - 1) ** 2), rel=1e-5)
