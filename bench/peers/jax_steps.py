#!/usr/bin/env python3
"""Time the workloads of torch_steps.py under jax.jit; print a JSON line each.

XLA uses every core that it may run on: choose the thread count with taskset.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Nested lists and tuples of arrays.
Tree = Any
# Parameters, a batch, and the loss of both.
Problem = tuple[Tree, tuple[Array, ...], Callable[..., Array]]

rng = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1.0) -> Array:
    return jnp.asarray(scale * rng.standard_normal(shape), jnp.float32)


def labels(classes: int, *shape: int) -> Array:
    return jnp.asarray(rng.integers(classes, size=shape))


def dense(*widths: int) -> Tree:
    return [(normal(a, b, scale=a**-0.5), jnp.zeros(b)) for a, b in pairwise(widths)]


def mlp(layers: Tree, x: Array, activation: Callable[[Array], Array] = jax.nn.relu) -> Array:
    for weight, bias in layers[:-1]:
        x = activation(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def cross_entropy(logits: Array, y: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[..., None], -1).mean()


def surrogate() -> Problem:
    return (
        dense(32, 128, 128, 128, 128, 32),
        (normal(32, 32), normal(32, 32)),
        lambda p, x, y: jnp.square(mlp(p, x) - y).mean(),
    )


def classifier() -> Problem:
    return (
        dense(784, 512, 256, 10),
        (normal(128, 784), labels(10, 128)),
        lambda p, x, y: cross_entropy(mlp(p, x), y),
    )


def cnn() -> Problem:
    def loss(p: Tree, x: Array, y: Array) -> Array:
        for kernel, bias in p[0]:
            x = jax.lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.lax.reduce_window(
                jax.nn.relu(x + bias), -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
            )
        return cross_entropy(mlp(p[1], x.reshape(len(x), -1)), y)

    kernels = [
        (normal(3, 3, a, b, scale=(9 * a) ** -0.5), jnp.zeros(b)) for a, b in ((1, 32), (32, 64))
    ]
    return (kernels, dense(3136, 128, 10)), (normal(64, 28, 28, 1), labels(10, 64)), loss


def gpt(batch: int, context: int, width: int, heads: int, depth: int) -> Problem:
    def new_norm() -> Tree:
        return jnp.ones(width), jnp.zeros(width)

    def norm(p: Tree, x: Array) -> Array:
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * p[
            0
        ] + p[1]

    def loss(p: Tree, ids: Array, following: Array) -> Array:
        tokens, positions, blocks, last_norm, head = p
        x = tokens[ids] + positions
        for norm1, qkv, out, norm2, feed in blocks:
            q, k, v = (
                mlp(qkv, norm(norm1, x))
                .reshape(batch, context, 3, heads, -1)
                .transpose(2, 0, 1, 3, 4)
            )
            x = x + mlp(out, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
            x = x + mlp(feed, norm(norm2, x), lambda h: jax.nn.gelu(h, approximate=False))
        return cross_entropy(norm(last_norm, x) @ head, following)

    blocks = [
        (
            new_norm(),
            dense(width, 3 * width),
            dense(width, width),
            new_norm(),
            dense(width, 4 * width, width),
        )
        for _ in range(depth)
    ]
    params = (
        normal(65, width),
        normal(context, width),
        blocks,
        new_norm(),
        normal(width, 65, scale=width**-0.5),
    )
    return params, (labels(65, batch, context), labels(65, batch, context)), loss


def pinn() -> Problem:
    def loss(p: Tree, points: Array) -> Array:
        def field(z: Array) -> Array:
            return mlp(p, z, jnp.tanh)[:, 0]

        def along(axis: int) -> Array:
            return jnp.zeros_like(points).at[:, axis].set(1.0)

        (u, u_x), (_, u_xx) = jax.jvp(
            lambda z: jax.jvp(field, (z,), (along(1),)), (points,), (along(1),)
        )
        u_t = jax.jvp(field, (points,), (along(0),))[1]
        return jnp.square(u_t + u * u_x - 0.01 / jnp.pi * u_xx).mean()

    return dense(2, 64, 64, 64, 64, 1), (jnp.asarray(rng.random((2048, 2)), jnp.float32),), loss


def graphnet() -> Problem:
    def loss(
        p: Tree, nodes: Array, edges: Array, senders: Array, receivers: Array, target: Array
    ) -> Array:
        for edge_mlp, node_mlp in p:
            edges = edges + mlp(
                edge_mlp, jnp.concatenate([edges, nodes[senders], nodes[receivers]], 1)
            )
            incoming = jax.ops.segment_sum(edges, receivers, len(nodes))
            nodes = nodes + mlp(node_mlp, jnp.concatenate([nodes, incoming], 1))
        return jnp.square(nodes - target).mean()

    data = (
        normal(1024, 64),
        normal(8192, 64),
        labels(1024, 8192),
        labels(1024, 8192),
        normal(1024, 64),
    )
    return [(dense(192, 64, 64), dense(128, 64, 64)) for _ in range(3)], data, loss


WORKLOADS: dict[str, Callable[[], Problem]] = {
    "surrogate": surrogate,
    "classifier": classifier,
    "cnn": cnn,
    "gpt-small": lambda: gpt(batch=12, context=64, width=128, heads=4, depth=4),
    "gpt-medium": lambda: gpt(batch=4, context=256, width=384, heads=6, depth=6),
    "pinn": pinn,
    "graphnet": graphnet,
}


def median_step_seconds(name: str, seconds: float) -> float:
    params, data, loss = WORKLOADS[name]()

    def adam_step(state: Tree, *batch: Array) -> tuple[Tree, Array]:
        p, m, v, t = state
        value, g = jax.value_and_grad(loss)(p, *batch)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        p = jax.tree.map(
            lambda p, m, v: p - 1e-4 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8),
            p,
            m,
            v,
        )
        return (p, m, v, t + 1), value

    step = jax.jit(adam_step, donate_argnums=0)
    state = (
        params,
        jax.tree.map(jnp.zeros_like, params),
        jax.tree.map(jnp.zeros_like, params),
        jnp.float32(1),
    )
    times: list[float] = []
    while sum(times[3:]) < seconds or len(times) < 8:
        start = time.perf_counter()
        state, value = step(state, *data)
        value.block_until_ready()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    for name in args.workloads:
        step_ms = round(median_step_seconds(name, args.seconds) * 1e3, 4)
        print(
            json.dumps(
                {
                    "workload": name,
                    "peer": f"jax-{jax.__version__}",
                    "threads": len(os.sched_getaffinity(0)),
                    "step_ms": step_ms,
                }
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
