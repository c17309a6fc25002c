"""Schedules of the learning rate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from glia import _native

ScheduleLike: TypeAlias = "Schedule | str | Mapping[str, Any] | Callable[[float, int], float]"


class Schedule:
    """The learning rate as a function of the base rate `lr` and of `t`, which counts steps."""

    def __init__(self, rule: ScheduleLike | _native.Schedule) -> None:
        """From a job file's name or table, or a function of `lr` and `t` that each step calls."""
        self._recipe: tuple[Callable[..., Schedule], tuple[Any, ...]] | None = None
        if isinstance(rule, Schedule):
            vars(self).update(vars(rule))
        elif isinstance(rule, _native.Schedule):
            self._schedule = rule
        elif callable(rule):
            self._schedule = _native.Schedule.from_function(lambda lr, t: float(rule(lr, t)))
            self._recipe = Schedule, (rule,)
        else:
            self._schedule = _native.Schedule.make(rule)

    @staticmethod
    def constant() -> Schedule:
        """`lr`"""
        return Schedule("constant")

    @staticmethod
    def inverse_time(rate: float) -> Schedule:
        """`lr / (1 + rate * t)`"""
        return Schedule({"type": "inverse_time", "rate": rate})

    @staticmethod
    def step(step_size: int, gamma: float = 0.1) -> Schedule:
        """`lr * gamma ** (t // step_size)`"""
        return Schedule({"type": "step", "step_size": step_size, "gamma": gamma})

    @staticmethod
    def exponential(gamma: float) -> Schedule:
        """`lr * gamma ** t`"""
        return Schedule({"type": "exponential", "gamma": gamma})

    @staticmethod
    def cosine(t_max: int, eta_min: float = 0) -> Schedule:
        """Half a cosine from `lr` down to `eta_min` at `t_max`, where it stays."""
        return Schedule({"type": "cosine", "t_max": t_max, "eta_min": eta_min})

    @staticmethod
    def warmup(steps: int, then: ScheduleLike = "constant") -> Schedule:
        """`lr * (t + 1) / steps` at first, and then the other with its time starting from 0."""
        made = _native.Schedule.warmup(steps, Schedule(then)._schedule)
        return Schedule._from(made, Schedule.warmup, steps, then)

    def by_epoch(self, steps_per_epoch: int) -> Schedule:
        """This schedule with its time counted in whole epochs."""
        return self._from(self._schedule.by_epoch(steps_per_epoch), self.by_epoch, steps_per_epoch)

    def starting_at(self, first_step: int) -> Schedule:
        """This schedule with its time starting from 0 at that step."""
        return self._from(self._schedule.starting_at(first_step), self.starting_at, first_step)

    def __call__(self, lr: float, t: int) -> float:
        return self._schedule.rate(lr, t)

    def __repr__(self) -> str:
        return f"Schedule({self._schedule.config() or '<function>'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe or (_stored_schedule, (self._schedule.config(),))

    @staticmethod
    def _from(made: _native.Schedule, maker: Callable[..., Schedule], *arguments: Any) -> Schedule:
        schedule = Schedule(made)
        schedule._recipe = maker, arguments
        return schedule

    def _handle(self) -> _native.Schedule:
        return self._schedule


def _stored_schedule(config: Any) -> Schedule:
    return Schedule(_native.Schedule.from_config(config))
