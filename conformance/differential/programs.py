"""Whole programs: the steps, control flow around them, and the recipe that makes one again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import onnx
import torch

from conformance.differential import arithmetic, sums, views
from conformance.differential.graph import RUNS, Graph, Step, fixed, names_read, subgraph
from conformance.differential.values import HALVES, NUMBERS, UnfitError, Value, require

PLAIN_STEPS = [*views.STEPS, *arithmetic.STEPS, *sums.STEPS]


def chosen(name: str, options: Sequence[Value], choices: Sequence[int]) -> Value:
    require(len({(x.dtype, x.rank) for x in options}) == 1)
    data = [options[choice].data[run] for run, choice in enumerate(choices)]
    errors = [options[choice].errors[run] for run, choice in enumerate(choices)]
    return Value(name, data, errors, all(x.is_exact for x in options))


def extend(g: Graph, x: Value) -> Value:
    """The inside of a region, whose result is made by a node of its own."""
    for _ in range(g.pick([1, 1, 2])):
        x = g.grow(STEPS if g.chance(0.2) else PLAIN_STEPS, x)
    return replace(x, name=g.node("Identity", x))


def branch(g: Graph, x: Value) -> Value:
    results, arms = [], []
    for is_idle in g.pick([(False, False), (True, False), (False, True)]):
        with g.region() as nodes:
            results.append(replace(x, name=g.node("Identity", x)) if is_idle else extend(g, x))
        arms.append(subgraph(nodes, [], [results[-1].name]))
    flag = g.data([], torch.bool, constant=False)
    name = g.node("If", flag, else_branch=arms[0], then_branch=arms[1])
    return chosen(name, results, [int(it) for it in flag.data])


def loop(g: Graph, x: Value) -> Value:
    """The body is built for each trip from the same seed, and has to come out the same."""
    inputs = [g.name() for _ in range(3)]
    seed, names, states, bodies = g.pick(range(2**31)), g.names, [x], []
    last_name = names
    try:
        for _ in range(3):
            g.reseed(seed)
            g.names = names
            with g.region() as nodes:
                states.append(extend(g, replace(states[-1], name=inputs[2])))
                bodies.append(subgraph(nodes, inputs, [states[-1].name]))
            last_name = max(last_name, g.names)
            require(bodies[-1] == bodies[0] and states[-1].dtype == x.dtype)
    finally:
        g.names = max(last_name, g.names)
    bodies[0].output.insert(0, bodies[0].input[1])
    trips = [g.pick(range(len(states))) for _ in range(RUNS)]
    count = g.operand([torch.tensor(n) for n in trips], constant=False)
    return chosen(g.node("Loop", count, "", x, body=bodies[0]), states, trips)


STEPS: list[Step] = [*PLAIN_STEPS, *[branch, loop] * 3]


@dataclass(frozen=True)
class Program:
    model: onnx.ModelProto
    inputs: Sequence[Value]
    results: Sequence[Value]


@dataclass(frozen=True)
class Recipe:
    """Any recipe gives a valid program, so one can be cut down freely."""

    seed: int
    #: Each step draws from a generator of its own, and so stays much the same without the others.
    steps: tuple[int, ...] = tuple(range(6))
    largest: int = 1 << 17

    def smaller(self) -> Iterator["Recipe"]:
        for number in reversed(range(len(self.steps))):
            yield replace(self, steps=self.steps[:number] + self.steps[number + 1 :])
        for divisor in 64, 8, 2:
            if self.largest >= divisor:
                yield replace(self, largest=self.largest // divisor)

    def build(self) -> Program:
        g = Graph(self.seed, self.largest)
        while not g.values:
            try:
                g.values.append(first_value(g))
            except UnfitError:
                continue
        # A fault tends to need a few kinds of step together, which an even choice seldom gives.
        favourites = [g.pick(STEPS) for _ in range(3)]
        for step in self.steps:
            g.reseed([self.seed, step])
            g.grow(STEPS + favourites * 20, g.values[-1] if g.chance(0.8) else g.pick(g.values))
        read = names_read(g.nodes)
        results = [x for x in g.values[1:] if x.name not in read or g.chance(0.1)]
        if not results:
            results = [replace(g.values[0], name=g.node("Identity", g.values[0]))]
        model = g.model(results)
        return Program(model, [g.inputs[it.name] for it in model.graph.input], results)


def first_value(g: Graph) -> Value:
    if g.chance(0.06):
        # What shapes are made of.
        return g.data(g.pick([[], [fixed(g.size([1, 2, 4, 8]))]]), torch.int64, constant=False)
    dtype = g.pick([*NUMBERS, *[torch.float32] * 7, *HALVES, *HALVES])
    return g.data([g.axis() for _ in range(g.pick([1, 2, 2, 3, 3, 4]))], dtype, g.chance(0.05))
