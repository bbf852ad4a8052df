"""Random star stencil programs, each as MLIR text and as the result that NumPy gives it.

A program is a few phases, each a time loop or straight-line code, whose statements read and write
any fields: in place or rotating, on sub-ranges, through chained applies, from stale snapshots.
Every value is made twice, as text and as a NumPy function, so no part of photomask is the oracle.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    text: str
    inputs: dict
    expected: dict


class Value(NamedTuple):
    name: str
    # From the state of the run, a dict by value name, to an array over the apply's range.
    evaluate: Callable


def random_case(seed):
    return _Generator(seed).case()


def _window(array, array_low, low, high):
    return array[tuple(slice(a - o, b - o) for a, b, o in zip(low, high, array_low, strict=True))]


class _Generator:
    TEMP = "!stencil.temp<?x?x?xf32>"

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.lines = []
        self.count = 0
        pick = self.random.choice
        radius = pick([1, 1, 2, 2, 3, 4, 6])
        # How far a statement may read on each side: symmetric, lopsided or one-sided.
        even = self.chance(0.4)
        self.behind, self.ahead = (
            [radius if even else self.random.randint(0, radius) for _ in range(3)] for _ in range(2)
        )
        self.low = [self.random.randint(-5, 3) for _ in range(3)]
        inner = [pick([1, 2, 3, 5]), pick([1, 2, 4, 6]), pick([1, 3, 8, 17, 40])]
        sizes = zip(self.low, self.behind, inner, self.ahead, strict=True)
        self.high = [sum(parts) for parts in sizes]
        self.field_type = self.type_of(self.low, self.high)

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    @staticmethod
    def type_of(low, high):
        bounds = "x".join(f"[{a},{b}]" for a, b in zip(low, high, strict=True))
        return f"!stencil.field<{bounds}xf32>"

    def case(self):
        state, types = {}, {}
        self.fields = [f"%f{i}" for i in range(self.random.randint(1, 4))]
        # What is known of each name that refers to a field: its type and its first coordinates.
        self.layout = dict.fromkeys(self.fields, (self.field_type, self.low))
        shapes = dict.fromkeys(self.fields, np.subtract(self.high, self.low))
        self.coefficients = ["%k"] if self.chance(0.4) else []
        for name in self.coefficients:
            low = [c - self.random.randint(0, 2) for c in self.low]
            high = [c + self.random.randint(0, 2) for c in self.high]
            self.layout[name] = (self.type_of(low, high), low)
            shapes[name] = np.subtract(high, low)
        for name, shape in shapes.items():
            state[name] = self.data.uniform(-1, 1, shape).astype(np.float32)
            types[name] = self.layout[name][0]
        self.scalars = [f"%s{i}" for i in range(self.random.randint(0, 2))]
        for name in self.scalars:
            state[name], types[name] = np.array(self.data.uniform(0.3, 1), np.float32), "f32"
        state["%n"], types["%n"] = np.array(self.random.choice([0, 1, 2, 3, 4, 5])), "index"

        actions = [
            action for _ in range(self.random.choice([1, 1, 2, 3])) for action in self.phase()
        ]
        inputs = {f"arg{i}": state[name] for i, name in enumerate(types)}
        state = {name: array.astype(np.float64) for name, array in state.items()}
        expected = {f"arg{i}": state[name] for i, name in enumerate(types) if name in shapes}
        for action in actions:
            action(state)
        signature = ", ".join(f"{name}: {kind}" for name, kind in types.items())
        text = "\n".join([f"func.func @random({signature}) {{", *self.lines, "func.return", "}\n"])
        return Case(text, inputs, expected)

    def phase(self):
        if self.chance(0.25):
            return self.statements()
        first, stride = self.random.choice([0, 0, 1]), self.random.choice([1, 1, 1, 2])
        last = self.random.choice([None, None, 3, 4])
        start, step = (self.emit(f"arith.constant {n} : index") for n in (first, stride))
        stop = "%n" if last is None else self.emit(f"arith.constant {last} : index")
        count = self.random.choice([0, *range(2, len(self.fields) + 1)])
        passed, still = self.fields[:count], self.fields[count:]
        carried, results = ([self.fresh() for _ in passed] for _ in range(2))
        self.layout |= dict.fromkeys(carried + results, (self.field_type, self.low))
        types = ", ".join([self.field_type] * count)
        header = f"scf.for {self.fresh()} = {start} to {stop} step {step}"
        if count:
            pairs = ", ".join(f"{a} = {b}" for a, b in zip(carried, passed, strict=True))
            header = f"{', '.join(results)} = {header} iter_args({pairs}) -> ({types})"
        self.lines.append(header + " {")
        self.fields = carried + still
        body = self.statements()
        yielded = carried[1:] + carried[:1]
        self.lines += [f"scf.yield {', '.join(yielded)} : {types}" if count else "", "}"]
        self.fields = results + still

        def loop(state):
            arrays = [state[name] for name in passed]
            for _ in range(first, int(state["%n"]) if last is None else last, stride):
                state.update(zip(carried, arrays, strict=True))
                for action in body:
                    action(state)
                arrays = [state[name] for name in yielded]
            state.update(zip(results, arrays, strict=True))

        return [loop]

    def statements(self):
        self.actions, self.snapshots = [], []
        for _ in range(self.random.choice([1, 1, 2, 3])):
            self.statement()
        return self.actions

    def load(self):
        """A temp, as its name and its first coordinates. It may predate a store to its field."""
        if self.snapshots and self.chance(0.25):
            return self.random.choice(self.snapshots)
        field = self.random.choice(self.fields + self.coefficients)
        kind, low = self.layout[field]
        name = self.emit(f"stencil.load {field} : {kind} -> {self.TEMP}")
        self.actions.append(lambda state: state.update({name: state[field].copy()}))
        self.snapshots.append((name, low))
        return name, low

    def statement(self):
        low, high = np.add(self.low, self.behind), np.subtract(self.high, self.ahead)
        if self.chance(0.3):
            low = [self.random.randint(a, b - 1) for a, b in zip(low, high, strict=True)]
            high = [self.random.randint(a + 1, b) for a, b in zip(low, high, strict=True)]
        low, high = [int(c) for c in low], [int(c) for c in high]
        reach = (self.behind, self.ahead)
        sources = [(*self.load(), reach) for _ in range(self.random.randint(1, 3))]
        if self.chance(0.25):
            # A chain: the reach is shared between an inner apply and this one.
            outer = [[self.random.randint(0, r) for r in side] for side in reach]
            inner = np.subtract(reach, outer).tolist()
            wide = np.subtract(low, outer[0]), np.add(high, outer[1])
            (name,) = self.apply([(*self.load(), inner)], *wide, results=1)
            sources.append((name, wide[0], outer))
        targets = self.random.sample(self.fields, min(len(self.fields), 1 + self.chance(0.2)))
        temps = self.apply(sources, low, high, len(targets))
        for temp, field in zip(temps, targets, strict=True):
            types = f"{self.TEMP} to {self.field_type}"
            self.lines.append(f"stencil.store {temp} to {field}(<{low}, {high}>) : {types}")

            def store(state, temp=temp, field=field):
                _window(state[field], self.low, low, high)[...] = state[temp]

            self.actions.append(store)

    def apply(self, sources, low, high, results):
        names = [self.fresh() for _ in range(results)]
        self.range = (low, high)
        self.sources = [(self.fresh(), *source) for source in sources]
        self.passed = [(self.fresh(), scalar) for scalar in self.scalars]
        operands = [f"{inner} = {outer} : {self.TEMP}" for inner, outer, *_ in self.sources]
        operands += [f"{inner} = {outer} : f32" for inner, outer in self.passed]
        kinds = ", ".join([self.TEMP] * results)
        self.lines.append(
            f"{', '.join(names)} = stencil.apply({', '.join(operands)}) -> ({kinds}) {{"
        )
        self.computed = []
        values = [self.sum(self.random.choice([1, 2, 4, 7, 13])) for _ in names]
        returned = ", ".join(value.name for value in values)
        self.lines += [f"stencil.return {returned} : {', '.join(['f32'] * results)}", "}"]
        for name, value in zip(names, values, strict=True):
            self.actions.append(lambda state, n=name, v=value: state.update({n: v.evaluate(state)}))
        return names

    def sum(self, terms):
        """Weighted so that values stay near 1, where an error of 1e-5 means something."""
        total = self.term(1 / terms)
        for _ in range(terms - 1):
            operands = [total, self.term(1 / terms)]
            self.random.shuffle(operands)
            total = self.binary(self.random.choice(["addf", "addf", "subf"]), *operands)
        if self.chance(0.15):
            total = self.binary("addf", total, self.constant(0.1))
        self.computed.append(total)
        return total

    def term(self, weight):
        if self.computed and self.chance(0.1):
            factors = [self.random.choice(self.computed)]
        elif self.chance(0.1):
            factors = [self.sum(self.random.randint(2, 3))]
        else:
            factors = [self.access()]
        while self.chance(0.2):
            factors.append(self.access())
        if self.passed and self.chance(0.3):
            inner, outer = self.random.choice(self.passed)
            factors.append(Value(inner, lambda state: state[outer]))
        if weight < 1 or self.chance(0.7):
            factors.append(self.constant(weight))
        self.random.shuffle(factors)
        product = factors.pop()
        for factor in factors:
            product = self.binary("mulf", product, factor)
        if self.chance(0.1):
            name = self.emit(f"arith.negf {product.name} : f32")
            return Value(name, lambda state: -product.evaluate(state))
        return product

    def constant(self, size):
        number = float(
            np.float32(self.random.choice([1, 1, -1]) * size * self.data.uniform(0.7, 1))
        )
        return Value(self.emit(f"arith.constant {number:.9e} : f32"), lambda state: number)

    def binary(self, operation, a, b):
        function = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply}[operation]
        name = self.emit(f"arith.{operation} {a.name}, {b.name} : f32")
        return Value(name, lambda state: function(a.evaluate(state), b.evaluate(state)))

    def access(self):
        inner, outer, first, (behind, ahead) = self.random.choice(self.sources)
        offset, axis = [0, 0, 0], self.random.randrange(3)
        offset[axis] = self.random.randint(-behind[axis], ahead[axis])
        low, high = (np.add(end, offset) for end in self.range)
        name = self.emit(f"stencil.access {inner}{offset} : {self.TEMP}")
        return Value(name, lambda state: _window(state[outer], first, low, high))
