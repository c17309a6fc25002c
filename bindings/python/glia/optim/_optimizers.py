"""The optimizers. Each class only makes a config, as "docs/optimizers.md" lists them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import glia
from glia import _native
from glia._tensor import Parameter, Tensor, TensorLike, tensor
from glia.nn._module import Module
from glia.optim._gradients import as_gradients
from glia.optim._schedules import Schedule, ScheduleLike

#: Parameters, and groups of them with options of their own: `{"params": [...], "lr": 0.1}`.
Parameters: TypeAlias = "Iterable[Parameter | Mapping[str, Any]]"
#: Gives the loss, or the loss and its gradients, at the parameters' present values.
Objective: TypeAlias = "Callable[[], Tensor | tuple[Tensor, Sequence[Tensor]]]"


class Optimizer:
    """Updates parameters from their gradients. All its state is in cells, so a step compiles."""

    _type: ClassVar[str]

    def __init_subclass__(cls, type: str = "") -> None:
        if "step" in vars(cls):
            raise TypeError("`glia.train` would not call another `step`; write a function for it")
        if type:
            cls._type = type

    def _make(self, arguments: Mapping[str, Any]) -> None:
        """Makes the optimizer from a constructor's `locals()`."""
        options = {key: value for key, value in arguments.items() if key not in ("self", "params")}
        self._parameters: list[Parameter] = []
        groups = []
        for entry in _listed(arguments["params"]):
            group = dict(entry) if isinstance(entry, Mapping) else {"params": [entry]}
            members = _listed(group.pop("params"))
            if strays := [type(x).__name__ for x in members if not isinstance(x, Parameter)]:
                raise TypeError(f"an optimizer takes Glia's Parameters, not a {strays[0]}")
            self._parameters += members
            if isinstance(entry, Mapping):
                groups.append((members, group))
        self._optimizer = _native.Optimizer(
            {"type": self._type, **options}, self._parameters, groups
        )
        self._own_schedule: Schedule | None = None

    def parameters(self) -> list[Parameter]:
        """Its parameters, in the order in which `step` takes their gradients."""
        return list(self._parameters)

    def step(self, gradients: Iterable[TensorLike] | Objective) -> Tensor | None:
        """Takes a gradient for each parameter, or a function that gives the loss as `minimize`."""
        if callable(gradients):
            return self.minimize(gradients)
        self._optimizer.step(as_gradients(gradients, self._parameters))
        return None

    def minimize(self, objective: Objective) -> Tensor:
        """Takes a step, and calls the objective as often as that needs. Gives the first loss."""

        def loss_and_gradients() -> tuple[Tensor, list[Tensor]]:
            with glia.enable_grad():
                result = objective()
                if isinstance(result, Tensor):
                    return result, list(glia.grad(result, tuple(self._parameters)))
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError("an objective must give the loss, or that and its gradients")
            return tensor(result[0]), as_gradients(result[1], self._parameters)

        return self._optimizer.step_on(loss_and_gradients)

    @property
    def step_count(self) -> int:
        """How many steps it has taken."""
        return self._optimizer.step_count()

    @property
    def lr(self) -> float:
        """The rate of the next step, after any schedule. Assigning sets the base rate before it."""
        return self._optimizer.lr(0)

    @lr.setter
    def lr(self, lr: float) -> None:
        self._optimizer.set_lr(lr)

    def group_lr(self, group: int) -> float:
        """The same for one group. They count from 1, and 0 holds the other parameters."""
        return self._optimizer.lr(group)

    def set_group_lr(self, group: int, lr: float) -> None:
        """Sets the base rate of one group alone."""
        self._optimizer.set_group_lr(lr, group)

    def scale_lr(self, factor: float) -> None:
        """Multiplies the base rate of every group."""
        self._optimizer.scale_lr(factor)

    @property
    def schedule(self) -> Schedule | None:
        """Its time is `step_count`. Assign a `Schedule`, or whatever makes one."""
        held = self._optimizer.schedule()
        if held is None:
            return None
        return (
            self._own_schedule if held.config() is None and self._own_schedule else Schedule(held)
        )

    @schedule.setter
    def schedule(self, rule: ScheduleLike | None) -> None:
        schedule = None if rule is None else Schedule(rule)
        self._optimizer.set_schedule(None if schedule is None else schedule._handle())
        self._own_schedule = schedule

    def state_dict(self) -> dict[str, Tensor]:
        """The count of steps, the rates, and each parameter's state by position: "0.exp_avg"."""
        return self._optimizer.state()

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """If any name is missing, extra or misshapen, it raises and changes nothing."""
        self._optimizer.load_state({name: tensor(value) for name, value in state.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "lr" and not name.startswith("_") and name in self._optimizer.config():
            raise AttributeError(f"'{name}' is fixed when an optimizer is made")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        options = (f"{k}={v!r}" for k, v in self._optimizer.config().items() if k != "type")
        return f"{type(self).__name__}({', '.join(options)})"

    # Only a file holds all of an optimizer, such as the groups that it got from another file.
    def __getstate__(self) -> tuple[Any, ...]:
        with self._as_file() as (holder, path):
            _native.save(holder, path, self._optimizer)
            with open(path, "rb") as file:
                contents = file.read()
        schedule = self.schedule
        is_stored = schedule is None or schedule._handle().config() is not None
        return self._parameters, self._optimizer.config(), contents, None if is_stored else schedule

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        parameters, config, contents, schedule = state
        self._make({"params": parameters, **config})
        with self._as_file() as (holder, path):
            with open(path, "wb") as file:
                file.write(contents)
            _native.load(holder, path, self._optimizer)
        if schedule is not None:
            self.schedule = schedule

    @contextlib.contextmanager
    def _as_file(self) -> Iterator[tuple[_native.Module, str]]:
        import tempfile

        holder = Module()
        vars(holder)["weights"] = self._parameters
        with tempfile.TemporaryDirectory() as folder:
            yield holder._handle(), os.path.join(folder, "optimizer.safetensors")

    def _handle(self) -> _native.Optimizer:
        return self._optimizer


class SGD(Optimizer, type="sgd"):
    """Gradient descent, with or without momentum."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        self._make(locals())


class Adam(Optimizer, type="adam"):
    """Adam. Its weight decay is added to the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self._make(locals())


class AdamW(Optimizer, type="adamw"):
    """Adam with a weight decay that is applied to the parameter, apart from the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        self._make(locals())


class RMSprop(Optimizer, type="rmsprop"):
    """Divides each gradient by the root of its recent mean square."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        self._make(locals())


class Adagrad(Optimizer, type="adagrad"):
    """Divides each gradient by the root of the sum of all its squares so far."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
    ) -> None:
        self._make(locals())


class Muon(Optimizer, type="muon"):
    """Orthogonalises the momentum of each matrix. Parameters with fewer axes get AdamW."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.7750, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: Literal["original", "match_rms_adamw", "spectral_unclamped"] = "original",
        orthogonalize: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        adamw_eps: float = 1e-8,
    ) -> None:
        self._make(locals())


class LBFGS(Optimizer, type="lbfgs"):
    """L-BFGS. It steps on an objective, which may be compiled, though the step cannot be."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int = 0,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        strong_wolfe: bool = True,
    ) -> None:
        self._make(locals())


class Broyden(Optimizer, type="broyden"):
    """The self-scaled Broyden method, used as L-BFGS is. Its dense matrix suits small models."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int = 0,
        tolerance_grad: float = 0,
        tolerance_change: float = 0,
    ) -> None:
        self._make(locals())


def _listed(parameters: Any) -> list[Any]:
    if isinstance(parameters, Module):
        return parameters.parameters()
    return [parameters] if isinstance(parameters, Tensor | Mapping) else list(parameters)
