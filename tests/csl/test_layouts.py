"""Layout loops run many iterations at once; every PE must still get what a plain loop gives it."""

import random

import numpy as np
import pytest
from support.one_pe import compile_files

from photomask.errors import PhotomaskError

PE = "param value: i32; param unused: i16 = 0; export var held = value;"


def held_values(image):
    def held(program):
        (variable,) = program.variables
        return np.frombuffer(program.memory, "<i4", 1, variable.address)[0]

    return np.array([held(program) for program in image.programs])[image.program_of]


def lay_out(folder, body, width, height):
    layout = f"""
        const W = {width}; const H = {height};
        const memcpy = @import_module("<memcpy/get_params>", .{{ .width = W, .height = H }});
        fn put(x: i16, y: i16, value: i32) void {{
          @set_tile_code(x, y, "pe.csl", .{{ .value = value, .unused = x + y }});
        }}
        layout {{ @set_rectangle(W, H); {body} }}
    """
    return compile_files(folder, {"layout.csl": layout, "pe.csl": PE})


def random_formula(rng, depth):
    """The same text means the same in CSL and in Python, since no value is negative."""
    if depth == 0:
        return (rng.choice(["x", "y", str(rng.randint(0, 9))]),) * 2
    (a, pa), (b, pb), (c, pc) = (random_formula(rng, depth - 1) for _ in range(3))
    n, symbol, relation = rng.randint(1, 4), rng.choice("+*&|^"), rng.choice(["<", "==", ">="])
    return rng.choice(
        [
            (f"({a} {symbol} {b})", f"({pa} {symbol} {pb})"),
            (f"({a} / {n})", f"({pa} // {n})"),
            (f"({a} % {n})", f"({pa} % {n})"),
            (f"({n} << {a} % 3)", f"({n} << {pa} % 3)"),
            (
                f"(if ({a} {relation} {b}) {c} else {a})",
                f"({pc} if {pa} {relation} {pb} else {pa})",
            ),
        ]
    )


LOOPS = [
    "for (@range(i32, W)) |x| { for (@range(i32, H)) |y| { BODY } }",
    "for (@range(i32, H - 1, -1, -1)) |y| { var x: i32 = 0; while (x < W) : (x += 1) { BODY } }",
    "var x: i32 = 0; var y: i32 = 0; while (y < H) : (y += 1) {"
    " x = 0; while (x < W) : (x += 1) { BODY } }",
    "for (@range(i32, W * H)) |i| { const x = i % W; const y = i / W; BODY }",
]


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_of_the_coordinates(tmp_path, seed):
    formula, python = random_formula(random.Random(seed), 3)
    body = f"put(@as(i16, x), @as(i16, y), {formula} % 5);"
    image = lay_out(tmp_path, LOOPS[seed % len(LOOPS)].replace("BODY", body), 11, 8)
    expected = [[eval(python, {"x": x, "y": y}) % 5 for x in range(11)] for y in range(8)]
    np.testing.assert_array_equal(held_values(image), expected)
    assert len(image.programs) == len(np.unique(expected))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "var n: i32 = 0; for (@range(i16, W)) |x| { if (x > 2) n += x; put(x, 0, n); }",
            [0, 0, 0, 3, 7, 12, 18, 25],
        ),
        (
            "for (@range(i16, 99)) |x| { if (x == W) break; put(x, 0, x / 4); }",
            [0, 0, 0, 0, 1, 1, 1, 1],
        ),
        (
            "var x: i16 = 0; while (x < W) : (x += 1) { put(x, 0, 1);"
            " if (x == 2) { x += 1; put(x, 0, 2); } }",
            [1, 1, 1, 2, 1, 1, 1, 1],
        ),
        (
            "var x: i16 = 0; while (x < W - 1) : (x += 1) { put(x, 0, 0); } put(x, 0, x);",
            [0, 0, 0, 0, 0, 0, 0, 7],
        ),
        (
            "for (@range(comptime_int, W)) |x| { put(x, 0, (x * (1 << 70) + 1) % 3); }",
            [1, 2, 0, 1, 2, 0, 1, 2],
        ),
    ],
)
def test_loops_that_cannot_run_together_run_in_order(tmp_path, body, expected):
    assert held_values(lay_out(tmp_path, body, 8, 1)).tolist() == [expected]


def test_a_whole_wafer_costs_one_compilation_for_each_class(tmp_path):
    image = lay_out(
        tmp_path,
        """for (@range(i16, W)) |x| { for (@range(i16, H)) |y| {
          put(x, y, if (x == 0 or y == H - 1) 2 else (x + y) % 2);
          const east = .{ .routes = .{ .rx = RAMP, .tx = EAST } };
          if (x < W - 1) @set_color_config(x, y, @get_color(x % 2), east);
        } }""",
        750,
        994,
    )
    y, x = np.mgrid[:994, :750]
    assert len(image.programs) == 3
    np.testing.assert_array_equal(
        held_values(image), np.where((x == 0) | (y == 993), 2, (x + y) % 2)
    )
    np.testing.assert_array_equal(image.routes[1] >= 0, (x % 2 == 1) & (x < 749))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for (@range(i16, W)) |x| { put(x / 2, 0, 0); }", r"PE \(0, 0\) gets code twice"),
        (
            "for (@range(i16, W)) |x| { put(x, 0, 0); for (@range(i16, x)) |c| {"
            " @set_color_config(x, 0, @get_color(c),"
            " .{ .routes = 0, .filter = .{ .kind = .{ .range = true } } }); } }",
            r"PE \(7, 0\) has more than 6 filters",
        ),
        ("for (@range(i16, W)) |x| { put(3, 0, 0); }", r"PE \(3, 0\) gets code twice"),
        ("for (@range(i16, W)) |x| { put(x + 1, 0, 0); }", r"PE \(8, 0\) is outside"),
        ("for (@range(i16, W)) |x| { if (x != 5) put(x, 0, 0); }", r"PE \(5, 0\) has no code"),
    ],
)
def test_a_misplaced_pe_is_named(tmp_path, body, cause):
    with pytest.raises(PhotomaskError, match=cause):
        lay_out(tmp_path, body, 8, 1)


def test_a_rectangle_larger_than_the_wafer_is_refused(tmp_path):
    with pytest.raises(PhotomaskError, match="763 by 3, but wse3 has 762 by 1172"):
        lay_out(tmp_path, "", 756, 1)
