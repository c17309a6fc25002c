"""The training steps of examples/lorenz96.cpp and examples/neural_ode.cpp, in JAX and Diffrax.

It prints the median time of a step at the first weights, as those do.
"""

import statistics
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Weights = list[tuple[Any, Any]]
Loss = Callable[[Weights], Any]
random = np.random.default_rng(0)


def weights_for(widths: list[int]) -> Weights:
    return [
        (jnp.float32(random.standard_normal((fan_in, out)) / np.sqrt(fan_in)), jnp.zeros(out))
        for fan_in, out in pairwise(widths)
    ]


def network(weights: Weights, activation: Callable[[Any], Any], x: Any) -> Any:
    for depth, (matrix, bias) in enumerate(weights):
        x = (activation(x) if depth > 0 else x) @ matrix + bias
    return x


def lorenz96() -> tuple[Weights, Loss]:
    start, target = jnp.float32(2.3 + 3.6 * random.standard_normal((2, 16, 40)))
    h = 1e-3

    def loss(weights: Weights) -> Any:
        def f(x: Any) -> Any:
            closure = network(weights, jnp.tanh, x.reshape(-1, 1)).reshape(x.shape)
            return (jnp.roll(x, -1, 1) - jnp.roll(x, 2, 1)) * jnp.roll(x, 1, 1) - x + 8 + closure

        def advance(x: Any, _: None) -> tuple[Any, None]:
            slopes = [f(x)]
            for reach in (h / 2, h / 2, h):
                slopes.append(f(x + reach * slopes[-1]))
            return x + h / 6 * (slopes[0] + 2 * (slopes[1] + slopes[2]) + slopes[3]), None

        last, _ = jax.lax.scan(jax.checkpoint(advance), start, length=2000)
        return jnp.mean((last - target) ** 2)

    return weights_for([1, 32, 32, 1]), loss


def neural_ode() -> tuple[Weights, Loss]:
    import diffrax

    starts = jnp.float32(random.uniform(-1, 1, (32, 1, 2)))
    times = jnp.linspace(0, 10, 100)
    t, turned = times[:, None], starts[..., ::-1] * jnp.array([-1, 1])
    orbits = jnp.exp(-0.1 * t) * (jnp.cos(t) * starts + jnp.sin(t) * turned)

    def loss(weights: Weights) -> Any:
        def orbit(start: Any) -> Any:
            return diffrax.diffeqsolve(
                diffrax.ODETerm(lambda _, y, own: network(own, jax.nn.softplus, y)),
                diffrax.Tsit5(),
                t0=0.0,
                t1=10.0,
                dt0=0.1,
                y0=start[0],
                args=weights,
                saveat=diffrax.SaveAt(ts=times),
                stepsize_controller=diffrax.PIDController(rtol=1e-3, atol=1e-6),
            ).ys

        return jnp.mean((jax.vmap(orbit)(starts) - orbits) ** 2)

    return weights_for([2, 64, 64, 2]), loss


def main() -> None:
    weights, loss = {"lorenz96": lorenz96, "neural_ode": neural_ode}[sys.argv[1]]()
    # Adam's update is left out, which favours JAX by microseconds.
    step = jax.jit(jax.value_and_grad(loss))
    jax.block_until_ready(step(weights))
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < 1:
        start = time.perf_counter()
        jax.block_until_ready(step(weights))
        seconds.append(time.perf_counter() - start)
    print(f"milliseconds a step: {1e3 * statistics.median(seconds):.2f}")


if __name__ == "__main__":
    main()
