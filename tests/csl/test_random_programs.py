"""Random scalar programs, written once as CSL and once as Python, which is the oracle.

They keep more values alive than there are registers, across loops and calls.
"""

import random

import pytest
from support.one_pe import run_pe

TYPES = {"i8": (8, True), "u5": (5, False), "i16": (16, True), "u16": (16, False)}
TYPES |= {"i32": (32, True), "u32": (32, False), "i64": (64, True), "u64": (64, False)}


def wrap(number, type_):
    bits, signed = TYPES[type_]
    number %= 1 << bits
    return number - (1 << bits) if signed and number >> bits - 1 else number


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        count = self.random.choice([3, 10, 40])
        self.variables = {f"v{i}": self.random.choice(list(TYPES)) for i in range(count)}
        self.loops = 0

    def expression(self, type_, depth):
        pick = self.random.choice
        kind = pick(["name", "name", "number"] if depth == 0 else [*"+-*&|^/%<>~", "if", "call"])
        if kind == "name":
            name = pick(list(self.variables))
            return f"@as({type_}, {name})", f"wrap({name}, '{type_}')"
        if kind == "number":
            number = wrap(self.random.getrandbits(pick([2, 8, 64])), type_)
            return f"@as({type_}, {number})", f"({number})"
        (a, pa), (b, pb) = (self.expression(type_, depth - 1) for _ in range(2))
        if kind == "if":
            test, ptest = self.condition(depth - 1)
            return f"(if ({test}) {a} else {b})", f"({pa} if {ptest} else {pb})"
        shift = self.random.randrange(TYPES[type_][0])
        csl, python = {
            "/": (f"({a} / ({b} | 1))", f"quotient({pa}, {pb} | 1)"),
            "%": (f"({a} % ({b} | 1))", f"{pa} - ({pb} | 1) * quotient({pa}, {pb} | 1)"),
            "<": (f"({a} << {shift})", f"{pa} << {shift}"),
            ">": (f"({a} >> {shift})", f"{pa} >> {shift}"),
            "~": (f"(~{a})", f"~{pa}"),
            "call": (f"mix({a}, {b})", f"{pa} * 3 - {pb}"),
        }.get(kind, (f"({a} {kind} {b})", f"{pa} {kind} {pb}"))
        return csl, f"wrap({python}, '{type_}')"

    def condition(self, depth):
        pick = self.random.choice
        if depth and self.random.random() < 0.4:
            (a, pa), (b, pb) = self.condition(depth - 1), self.condition(depth - 1)
            word = pick(["and", "or"])
            return f"(!({a}) {word} {b})", f"(not ({pa}) {word} {pb})"
        type_, symbol = pick(list(TYPES)), pick(["<", "<=", ">", ">=", "==", "!="])
        (a, pa), (b, pb) = self.expression(type_, depth), self.expression(type_, 0)
        return f"{a} {symbol} {b}", f"{pa} {symbol} {pb}"

    def block(self, depth, indent, in_loop=False):
        csl, python = [], []
        for _ in range(self.random.randint(2, 4)):
            kinds = ["set", "set", *["if", "for"] * bool(depth), *["break", "continue"] * in_loop]
            kind, (test, ptest) = self.random.choice(kinds), self.condition(1)
            if kind == "set":
                name, type_ = self.random.choice(list(self.variables.items()))
                value, pvalue = self.expression(type_, 2)
                csl.append(f"{name} += {value};")
                python.append(f"{indent}{name} = wrap({name} + {pvalue}, '{type_}')")
            elif kind == "if":
                (a, pa), (b, pb) = (self.block(depth - 1, indent + " ", in_loop) for _ in range(2))
                csl.append(f"if ({test}) {{ {a} }} else {{ {b} }}")
                python += [f"{indent}if {ptest}:", pa, f"{indent}else:", pb]
            elif kind == "for":
                self.loops += 1
                counter, (body, pbody) = f"k{self.loops}", self.block(depth - 1, indent + " ", True)
                csl.append(f"for (@range(i16, 3)) |{counter}| {{ {body} }}")
                python += [f"{indent}for _ in range(3):", pbody]
            else:
                csl.append(f"if ({test}) {kind};")
                python.append(f"{indent}if {ptest}: {kind}")
        return "\n".join(csl), "\n".join(python)


@pytest.mark.parametrize("seed", range(40))
def test_random_program(tmp_path, seed):
    generator = Generator(seed)
    variables = generator.variables
    state = {name: wrap(generator.random.getrandbits(64), t) for name, t in variables.items()}
    body, python = generator.block(2, "")
    read = run_pe(
        tmp_path,
        f"""
        fn mix(a: anytype, b: @type_of(a)) @type_of(a) {{ return a * 3 - b; }}
        fn f() [{len(state)}]i64 {{
          {" ".join(f"var {name}: {variables[name]} = {value};" for name, value in state.items())}
          {body}
          return [{len(state)}]i64{{ {", ".join(f"@as(i64, {name})" for name in state)} }};
        }}
        export var early = f();
        var late: [{len(state)}]i64;
        fn main() void {{ late = f(); }}
        """,
    )
    exec(python, {"wrap": wrap, "quotient": quotient}, state)
    expected = [wrap(state[name], "i64") for name in variables]
    assert read("early").tolist() == expected
    assert read("late").tolist() == expected
