"""The test starts this file on two ranks, where it runs each of the checks below."""

import importlib.util
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import glia
import numpy as np
import pytest
from glia import nn, optim

X = np.random.default_rng(0).normal(size=(50, 3))
Y = np.sin(X.sum(1, keepdims=True))


def make_model(seed=0):
    glia.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
    model.to(glia.float64)
    return model


def assert_same_weights(model, other):
    for own, expected in zip(model.parameters(), other.parameters(), strict=True):
        np.testing.assert_allclose(own.numpy(), expected.numpy(), rtol=1e-9)


def share_of(comm):
    part = slice(0, 13) if comm.rank == 0 else slice(13, 50)
    return X[part], Y[part]


def check_failure_on_one_rank_reaches_the_other(comm, folder):
    def fail(progress):
        if comm.rank == 1:
            raise KeyError("mine")

    with pytest.raises(KeyError if comm.rank == 1 else glia.Error, match="mine"):
        glia.train(make_model(), (X, Y), callbacks=[glia.Callback(on_step=fail)], comm=comm)
    with pytest.raises(TypeError if comm.rank == 1 else glia.Error, match="NoneType"):
        glia.train(make_model(), None if comm.rank == 1 else (X, Y), comm=comm)


def check_train(comm, folder):
    options = {"data": (X, Y), "epochs": 3, "batch_size": 15, "validation": 0.2, "seed": 1}
    model, alone = make_model(comm.rank), make_model()
    history = glia.train(model, **options, comm=comm)
    assert history["val_loss"] == pytest.approx(glia.train(alone, **options)["val_loss"], rel=1e-9)
    assert_same_weights(model, alone)


def check_ctrl_c_on_one_rank_stops_both(comm, folder):
    def press(progress):
        if comm.rank == 1 and progress.step == 3:
            signal.raise_signal(signal.SIGINT)

    options = {"data": (X, Y), "epochs": 4, "seed": 1}
    checkpoint = glia.Checkpoint(folder / "checkpoint.safetensors", resume=True)
    shared = {"checkpoint": checkpoint, "comm": comm}
    with pytest.raises(KeyboardInterrupt, match="after step 3"):
        glia.train(make_model(), **options, **shared, callbacks=[glia.Callback(on_step=press)])
    model, alone = make_model(), make_model()
    glia.train(model, **options, **shared)
    glia.train(alone, **options)
    assert_same_weights(model, alone)


def check_scheduler_signal_on_one_rank_ends_both(comm, folder):
    def send(progress):
        if comm.rank == 1:
            signal.raise_signal(signal.SIGTERM)

    checkpoint = glia.Checkpoint(folder / "terminated.safetensors", on_signal=True)
    options = {"epochs": 4, "checkpoint": checkpoint, "comm": comm}
    with pytest.raises(glia.Terminated):
        glia.train(make_model(), (X, Y), **options, callbacks=[glia.Callback(on_step=send)])
    assert checkpoint.path.exists()


def check_trainer_finds_labels(comm, folder):
    shared, alone = (glia.Trainer(nn.Linear(3, 2).to(glia.float64)) for _ in range(2))
    shared.distribute(comm)
    alone.model.load_state_dict(shared.model.state_dict())
    x, y = share_of(comm)
    for _ in range(2):
        loss = shared.step((x, (y[:, 0] > 0).astype(int))).loss
        assert loss == pytest.approx(alone.step((X, (Y[:, 0] > 0).astype(int))).loss, rel=1e-9)


def check_ranks_reduce_numbers_and_arrays(comm, folder):
    with glia.dist.data_parallel(make_model(), comm) as ranks:
        assert ranks.sum(ranks.rank + 1).item() == 3
        assert ranks.all_gather(np.full(1, ranks.rank)).tolist() == [0, 1]


def check_job(comm, folder):
    job = {
        "data": {"file": {"x": X, "y": Y}, "targets": "y"},
        "model": {"layers": [{"type": "linear", "out": 4}, "tanh", "linear"]},
        "train": {"epochs": 2, "dtype": "float64"},
    }
    assert_same_weights(glia.run_job(job, folder / "run", comm=comm).model, glia.run_job(job).model)


def check_trainer(comm, folder):
    trainer, alone = glia.Trainer(make_model(comm.rank)), glia.Trainer(make_model())
    trainer.distribute(comm)
    for call in (trainer.step, trainer.evaluate):
        with pytest.raises(glia.InputError, match="NoneType" if comm.rank == 1 else "rank 1"):
            call(None if comm.rank == 1 else (X, Y))
    for _ in range(3):
        assert trainer.step(share_of(comm)).loss == pytest.approx(alone.step((X, Y)).loss, rel=1e-9)
    assert_same_weights(trainer.model, alone.model)


def check_own_loop(comm, folder):
    def descend(model, x, y):
        optimizer = optim.SGD(model.parameters(), lr=0.1)

        @glia.compile
        def step(x, y):
            optimizer.step(glia.grad(glia.mse_loss(model(x), y), model.parameters()))

        for _ in range(3):
            step(glia.tensor(x), glia.tensor(y))

    model, alone = make_model(comm.rank), make_model()
    with glia.dist.data_parallel(model, comm) as ranks:
        descend(model, *share_of(comm))
        assert ranks.sum(glia.tensor(ranks.rank + 1)).item() == 3
        with glia.dist.alone():
            descend(alone, X, Y)
    assert_same_weights(model, alone)


def test_two_ranks_equal_one_process(tmp_path):
    # Importing mpi4py's MPI would start MPI in this process.
    if importlib.util.find_spec("mpi4py") is None or shutil.which("mpirun") is None:
        pytest.skip("needs mpi4py and mpirun")
    program = [sys.executable, "-m", "mpi4py", __file__, tmp_path]
    run = subprocess.run(
        ["mpirun", "-n", "2", "--oversubscribe", *program],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("passed") == 2 * len(CHECKS)


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]

if __name__ == "__main__":
    from mpi4py import MPI

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for check in CHECKS:
        check(MPI.COMM_WORLD, Path(sys.argv[1]))
        print(f"{check.__name__} passed\n", end="", flush=True)
