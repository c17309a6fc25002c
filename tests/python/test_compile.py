import asyncio
import dataclasses
import gc
import pickle
import random
import resource
import threading
import weakref
from collections import deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import glia
import numpy as np
import pytest

Pair = namedtuple("Pair", "left right")
scale = 2.0


@dataclasses.dataclass
class State:
    height: object
    label: str


@glia.compile
def scaled(x):
    return x * scale


def test_nested_arguments_and_results_keep_their_form():
    @glia.compile
    def mix(batch, *, state):
        total = batch["x"][0] + batch["x"][1].right * state.height
        return {"sum": [total, None], 3: Pair(total, 1.5), "state": State(-total, state.label)}

    one, two = np.ones(2, np.float32), glia.full((2,), 2.0)
    for label in "aab":
        result = mix({"x": (one, Pair(None, two))}, state=State(two, label))
        assert result["sum"][0].tolist() == [5, 5]
        assert result["sum"][1] is None
        assert result[3].right == 1.5
        assert result["state"].label == label
        assert result["state"].height.tolist() == [-5, -5]


def test_it_traces_once_for_each_type_and_static_value():
    traces = []

    @glia.compile
    def power(x, n):
        traces.append(n)
        return x**n

    for n in (2, 2, 2.0, 2, np.int64(3)):
        assert power(glia.tensor([3.0]), n).item() == pytest.approx(3**n)
    assert [type(n) for n in traces] == [int, float, int]
    power(glia.ones((4,)), 2)
    assert len(traces) == 4


def test_complex_arrays_pass_through():
    z = np.array([1 + 2j, 3 - 1j])
    np.testing.assert_allclose(glia.compile(lambda z: z * z)(z), z * z)


def test_a_parameter_as_an_argument_stays_one():
    @glia.compile
    def descend(weight):
        weight.assign(weight - glia.grad(glia.sum(weight * weight), weight) / 4)

    first, second = glia.Parameter([4.0]), glia.Parameter([8.0])
    for weight in (first, second, first):
        descend(weight)
    assert (first.item(), second.item()) == (1, 4)


def test_gradients_flow_through_a_call():
    x = glia.watch(glia.tensor(3.0))
    slope = glia.grad(glia.compile(lambda x: x**3)(x), x)
    assert (slope.item(), glia.grad(slope, x).item()) == pytest.approx((27, 18))


def test_a_changed_global_takes_effect(monkeypatch):
    assert scaled(glia.tensor(1.0)).item() == 2
    monkeypatch.setitem(globals(), "scale", 5.0)
    assert scaled(glia.tensor(1.0)).item() == 5
    assert glia.compile(lambda x: scaled(x) + 1)(glia.tensor(1.0)).item() == 6


def test_changes_to_what_it_captures_take_effect():
    factor, options, weights = 1.0, SimpleNamespace(table={"shift": 0.0}), [0.0]
    array = np.zeros((), np.float32)

    def helper(x):
        return x * factor

    function = glia.compile(lambda x: helper(x) + options.table["shift"] + weights[0] + array)
    one = glia.tensor(1.0)
    assert function(one).item() == 1
    factor = 2.0
    assert function(one).item() == 2
    options.table["shift"] = 10.0
    assert function(one).item() == 12
    weights[0] = 100.0
    assert function(one).item() == 112
    array[...] = 1000
    assert function(one).item() == 1112


def test_a_method_follows_its_instance_and_lets_it_go():
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        def times(self, x):
            return x * self.factor

        @glia.compile
        def apply(self, x):
            return self.times(x)

    two, three, one = Scaler(2), Scaler(3), glia.tensor(1.0)
    assert (two.apply(one).item(), three.apply(one).item()) == (2, 3)
    two.factor = 4
    assert two.apply(one).item() == 4
    alive = weakref.ref(two)
    del two
    gc.collect()
    assert alive() is None


def test_it_pickles_by_name():
    assert pickle.loads(pickle.dumps(scaled)) is scaled


def test_bad_arguments_and_errors_keep_pythons_types():
    same = glia.compile(lambda x: x)
    with pytest.raises(TypeError, match="cannot take or give a set"):
        same({1})
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        same(endless)
    with pytest.raises(ZeroDivisionError):
        glia.compile(lambda x: 1 / 0)(glia.ones((1,)))
    with pytest.raises(glia.Error, match="compile"):
        glia.compile(lambda x: x if x > 0 else -x)(glia.tensor(1.0))


def test_each_task_has_its_own_settings():
    weight = glia.Parameter([1.0])

    async def without_history(entered, checked):
        with glia.no_grad():
            entered.set()
            await checked.wait()
            return glia.has_history(weight * 2)

    async def with_history(entered, checked):
        await entered.wait()
        checked.set()
        return glia.has_history(weight * 2)

    async def both():
        events = asyncio.Event(), asyncio.Event()
        return await asyncio.gather(without_history(*events), with_history(*events))

    assert asyncio.run(both()) == [False, True]


def test_four_threads_trace_and_call_at_once():
    weight = glia.Parameter(np.arange(3, dtype=np.float32))
    shared = glia.compile(lambda x: glia.grad(glia.sum(x * weight + 0 * glia.randn((3,))), weight))
    start = threading.Barrier(4)

    def work(number):
        start.wait()
        # More shapes than plans are kept, and each call lets go of borrowed memory.
        for rows in [1 + (number + i) % 90 for i in range(200)]:
            own = glia.compile(lambda x: shared(x) * 2)
            x = glia.from_dlpack(np.ones((rows, 3), np.float32))
            assert (shared(x) + own(x)).tolist() == [3 * rows] * 3
        return number

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4), timeout=120)) == [0, 1, 2, 3]


def test_memory_is_flat_over_a_million_calls():
    def resident_bytes():
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * resource.getpagesize()

    function, x = glia.compile(lambda batch: {"y": batch["x"] + 1}), glia.ones((4,))
    for _ in range(10_000):
        function({"x": x})
    before = resident_bytes()
    for _ in range(1_000_000):
        function({"x": x})
    assert resident_bytes() - before < 500_000


def test_it_follows_values_along_every_path():
    class Base:
        shared = 1.0

        def total(self):
            return self.shared + self._hidden

    class Settings(Base):
        __slots__ = ("slot",)

        @property
        def value(self):
            return super().total() + self.slot

    def read(given):
        return given.value

    settings, table, queue, default = Settings(), {"a": 0.0}, deque([0.0], maxlen=1), [0.0]
    settings._hidden = settings.slot = 0.0

    @glia.no_grad()
    def rest(first=default):
        return sum(table.values()) + queue[-1] + first[0]

    function = glia.compile(lambda x, others: x * (read(settings) + rest() + others[0].shared))
    changes = [
        lambda: setattr(settings, "_hidden", 1.0),
        lambda: setattr(settings, "slot", 1.0),
        lambda: setattr(settings, "shared", 2.0),
        lambda: setattr(Base, "shared", 2.0),
        lambda: setattr(other, "shared", 3.0),
        lambda: table.update(b=1.0),
        lambda: queue.append(1.0),
        lambda: default.insert(0, 1.0),
        lambda: setattr(Base, "total", lambda self: 4.0),
    ]
    other, one = Base(), glia.tensor(1.0)
    assert function(one, [other]).item() == 2
    for expected, change in enumerate(changes, 3):
        change()
        assert function(one, [other]).item() == expected


class Stateful:
    def __init__(self):
        self.count, self.field, self.array = 0, glia.ones((2,)), np.ones(2)
        self.losses, self.batches, self.rng = [], iter(range(9)), np.random.default_rng(0)

    def counts(self, x):
        self.count += 1
        return x / self.count

    def steps(self, x):
        self.field = self.field * 2

    def writes(self, x):
        self.array[0] += 1

    def logs(self, x):
        self.losses.append(x.sum())

    def iterates(self, x):
        return x * next(self.batches)

    def draws(self, x):
        return x + self.rng.normal()

    def draws_from_numpy(self, x):
        return x + np.random.rand(2)

    def draws_from_python(self, x):
        return x + random.random()


@pytest.mark.parametrize("name", [name for name in vars(Stateful) if name[0] != "_"])
def test_what_a_replay_would_leave_out_is_refused(name):
    function, x = glia.compile(getattr(Stateful(), name)), glia.ones((2,))
    function(x)
    for _ in range(2):
        with pytest.raises(glia.Error, match="in each call"):
            function(x)


def test_a_first_call_may_set_things_up():
    total, traces = glia.Buffer(0.0), []
    state = SimpleNamespace(is_new=True)

    @glia.compile
    def add(x):
        traces.append(None)
        if state.is_new:
            total.assign(100.0)
            state.is_new, state.noise = False, np.random.rand()
        state.latest = x.sum()
        total.assign(total + state.latest)
        return total

    assert [add(glia.ones((n,))).item() for n in (1, 2) * 5][-2:] == [113, 115]
    count = len(traces)
    assert [add(glia.ones((n,))).item() for n in (1, 2)] == [116, 118]
    assert len(traces) == count


def test_a_host_call_may_draw_and_iterate():
    numbers, rng = iter(range(9)), np.random.default_rng(0)
    function = glia.compile(
        lambda x: glia.host_call(lambda _: next(numbers) + rng.uniform(0, 0.5), [x], x)
    )
    assert [int(function(glia.tensor(0.0))) for _ in range(4)] == [0, 1, 2, 3]


def test_training_refuses_a_forward_that_draws_from_numpy():
    class Noisy(glia.nn.Module):
        def __init__(self):
            self.weight = glia.Parameter(1.0)

        def forward(self, x):
            return self.weight * (x + np.random.normal())

    model, x = Noisy(), np.ones((4, 1), np.float32)
    with pytest.raises(glia.Error, match=r"draws from `numpy\.random`"):
        glia.train(model, (x, x), glia.optim.SGD(model.parameters()), epochs=1)


def test_a_counter_that_is_never_read_counts_the_traces():
    count, table = 0, {"traces": 0}

    @glia.compile
    def doubled(x):
        nonlocal count
        count += 1
        table["traces"] += 1
        return 2 * x

    assert [doubled(glia.tensor(x)).item() for x in (1.0, 2.0, 3.0)] == [2, 4, 6]
    assert (count, table["traces"]) == (1, 1)


def test_a_change_to_an_argument_is_not_lost():
    @glia.compile
    def advance(state):
        state["u"] = state["u"] * 2

    with pytest.raises(glia.Error, match="Return a changed copy"):
        advance({"u": np.ones(2)})
