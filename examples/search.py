"""Lets Optuna search for a job's settings, and ends the trials that fall behind.

python examples/search.py [TRIALS]
"""

import sys

import glia
import numpy as np
import optuna


def make_samples(count: int = 2000) -> dict[str, np.ndarray]:
    """The friction factor of a pipe, by Haaland's equation."""
    random = np.random.default_rng(0)
    reynolds, roughness = 10 ** random.uniform(4, 8, count), 10 ** random.uniform(-6, -2, count)
    friction = (-1.8 * np.log10((roughness / 3.7) ** 1.11 + 6.9 / reynolds)) ** -2
    return {"reynolds": reynolds, "roughness": roughness, "friction": friction}


def run_trial(trial: optuna.Trial, samples: dict[str, np.ndarray]) -> float:
    width = trial.suggest_int("width", 8, 128, log=True)
    hidden = [{"type": "linear", "out": width}, trial.suggest_categorical("act", ["tanh", "gelu"])]
    job = {
        "data": {
            "file": samples,
            "targets": "friction",
            "transform": {"reynolds": "log", "roughness": "log"},
        },
        "validation": {"fraction": 0.2},
        "model": {"layers": [*hidden * trial.suggest_int("depth", 1, 3), "linear"]},
        "train": {
            "epochs": 30,
            "lr": trial.suggest_float("lr", 1e-4, 3e-2, log=True),
            "schedule": "cosine",
        },
    }

    def report(progress: glia.Progress) -> None:
        trial.report(progress.history.epochs[-1].monitored_loss, progress.epoch)
        if trial.should_prune():
            raise optuna.TrialPruned

    result = glia.run_job(job, callbacks=[glia.Callback(on_epoch=report)], progress=False)
    return result.scores["val_loss"]


def main() -> None:
    samples = make_samples()
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=15),
    )
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    study.optimize(lambda trial: run_trial(trial, samples), n_trials=trials)
    print(f"val_loss {study.best_value:.3g} with {study.best_params}")


if __name__ == "__main__":
    main()
