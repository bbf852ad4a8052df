"""Each program computes the same answer at compile time and on the PE."""

import numpy as np
import pytest
from support.one_pe import compile_pe, run_pe

from photomask.errors import PhotomaskError

# Declarations, the body of `fn f(n: i32) i32`, and f(5).
PROGRAMS = {
    "precedence": ("", "return 1 + n * 2 << 1 | 1;", 23),
    "division_truncates": ("", "return (-n / 2) * 10 + (-n % 2);", -21),
    "integers_wrap": ("", "var x: u3 = @as(u3, n); x += 4; return x;", 1),
    "narrowing_keeps_the_sign": ("", "return @as(i8, n * 50);", -6),
    "shifts": ("", "return (-n >> 1) + @as(i32, @as(u16, -n) >> 12);", 12),
    "sixty_four_bits": ("", "return @as(i32, (@as(u64, n) * 0x1_0000_0001) >> 31);", 10),
    "float_to_int_truncates": ("", "return @as(i32, @as(f32, n) * -0.7);", -3),
    "half_precision_rounds": ("", "return @as(i32, @as(f16, n) + 2044.0);", 2048),
    "bitcast": ("", "return @bitcast(i32, @as(f32, n)) >> 20;", 0x40A),
    "short_circuit": ("", "return if (n > 9 and 1 / (n - 5) == 0 or n == 5) 1 else 0;", 1),
    "while_with_continue": (
        "",
        "var s: i32 = 0; var i: i32 = 0; while (i < n) : (i += 1) { if (i == 2) continue; s += i; }"
        " return s;",
        8,
    ),
    "range_downwards": (
        "",
        "var s: i32 = 0; for (@range(i32, n, -1, -2)) |i, k| { s += i * k; } return s;",
        5,
    ),
    "range_with_unknown_step": (
        "",
        "var s: i32 = 0; for (@range(i32, 20, 0, -n)) |i| { s += i; } return s;",
        50,
    ),
    "labelled_break": (
        "",
        "var s: i32 = 0; outer: for (@range(i32, n)) |i| { for (@range(i32, n)) |j| {"
        " if (i * j == 6) break :outer; s += 1; } } return s;",
        13,
    ),
    "block_value": ("", "return b: { if (n > 3) break :b n * 2; break :b 0; } + 1;", 11),
    "loop_over_array": (
        "const table = [4]i16{3, 1, 4, 1};",
        "var s = n; for (table) |x| { s = s * 2 + x; } return s;",
        117,
    ),
    "loop_over_types": (
        "",
        "var s: i32 = 0; for ([2]type{i8, i16}) |T| { s += @as(T, n * 30); } return s;",
        44,
    ),
    "matrix": (
        "",
        "var m = @zeros([6, 7]i32); m[n, n - 1] = 9; m[1, 2] = 4; return m[5, 4] + m[n - 4, 2];",
        13,
    ),
    "arrays_are_copied": (
        "",
        "var a = @constants([9]i32, 2); const b = a; a[n] = 7; return a[5] * 10 + b[n];",
        72,
    ),
    "constants_do_not_follow_variables": ("", "var x = n; const y = x; x = 0; return y + x;", 5),
    "struct_swap": (
        "const P = struct { x: i32, y: i16 };",
        "var p = P{ .x = n, .y = 2 }; p = .{ .y = @as(i16, p.x), .x = p.y };"
        " return p.x * 10 + p.y;",
        25,
    ),
    "struct_argument_and_result": (
        "const P = struct { a: [2]i32, b: bool }; fn flip(p: P) P {"
        " return .{ .a = [2]i32{p.a[1], p.a[0]}, .b = !p.b }; }",
        "const q = flip(flip(flip(.{ .a = [2]i32{n, 1}, .b = false })));"
        " return if (q.b) q.a[1] else 0;",
        5,
    ),
    "struct_chosen_at_run_time": (
        "const P = struct { x: i32, y: i32 };",
        "const p: P = if (n > 9) .{ .x = 1, .y = 2 } else .{ .x = n, .y = 3 }; return p.x * p.y;",
        15,
    ),
    "packed_struct": (
        "const B = packed struct { low: u3, flag: bool, high: i12 };",
        "var b = B{ .low = @as(u3, n), .flag = true, .high = 0 }; b.high = -2;"
        " return @as(i32, @bitcast(u16, b)) + b.high;",
        0xFFED - 2,
    ),
    "union": (
        "const U = union { i: i32, f: f32 };",
        "var u = U{ .f = 1.0 }; u = U{ .i = n }; u.i += 1; return u.i;",
        6,
    ),
    "enum_takes_lowest_unused_numbers": (
        "const E = enum(u16) { a = 1, b, c, d = 5 };",
        "return switch (@as(E, n)) { E.a, E.b => 0, E.c => 1, E.d => @get_int(E.c) };",
        2,
    ),
    "switch_else": ("", "return switch (n) { 1, 2 => 10, 7 => 20, else => n };", 5),
    "pointers": (
        "fn bump(p: *i32, a: [*]i32) void { p.* += a[1]; a[0] = 3; }",
        "var x = n; var a = [2]i32{0, 2}; bump(&x, &a); return x * a[0];",
        21,
    ),
    "recursion": (
        "fn fib(n: i32) i32 { return if (n < 2) n else fib(n - 1) + fib(n - 2); }",
        "return fib(n * 2);",
        55,
    ),
    "function_pointer": (
        "fn twice(x: i32) i32 { return 2 * x; } fn negate(x: i32) i32 { return -x; }",
        "var g: *const fn(i32) i32 = twice; if (n > 3) g = &negate; return g(n);",
        -5,
    ),
    "generics": (
        "fn Pair(comptime T: type) type { return struct { a: T, b: T }; }"
        " fn pair(x: anytype) Pair(@type_of(x)) { return .{ .a = x, .b = x + x }; }",
        "return pair(n).b + @as(i32, pair(@as(f32, n)).a);",
        15,
    ),
    "inline_keeps_constants_known": (
        "inline fn add(a: i32, b: i32) i32 { return a + b; }",
        "if (add(1, 2) != 3) @comptime_assert(false); return add(n, 1);",
        6,
    ),
    "untaken_branch_is_unchecked": ("", "if (false) nonsense(); return n;", 5),
    "strings": ("", 'return n + @get_array(@strcat("a", "\\x02"))[1] + @strlen("é");', 9),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_both_stages_agree_with_the_expected_value(tmp_path, name):
    declarations, body, expected = PROGRAMS[name]
    read = run_pe(
        tmp_path,
        f"""
        {declarations}
        fn f(n: i32) i32 {{ {body} }}
        export var early = f(5);
        var late: i32 = 5;
        fn main() void {{ late = f(late); }}
        """,
        strict=True,
    )
    assert (read("early"), read("late")) == (expected, expected)


def test_each_import_is_a_copy_with_its_own_parameters(tmp_path):
    counter = "param by: i16 = 1; var total: i16 = 0; fn add() void { total += by; }"
    read = run_pe(
        tmp_path,
        """
        const ones = @import_module("counter.csl");
        const tens = @import_module(@strcat("count", "er.csl"), .{ .by = 10 });
        fn main() void { ones.add(); tens.add(); tens.add(); }
        """,
        {"counter.csl": counter},
    )
    assert (read("ones.total"), read("tens.total")) == (1, 20)


def test_descriptors_walk_memory_as_their_index_expressions_say(tmp_path):
    read = run_pe(
        tmp_path,
        """
        var a: [4, 6]f32;
        var block: [6]f32;
        var column: [4]f32;
        var sum: f32 = 100.0;
        var shift: i16 = 2;
        fn square(x: f32, scale: f32) f32 { return x * x * scale; }
        fn main() void {
          for (@range(i16, 24)) |i| { a[i / 6, i % 6] = @as(f32, i); }
          const out = @get_dsd(mem1d_dsd, .{ .base_address = &block, .extent = 6 });
          const access = |i, j|{3, 2} -> a[j + 1, 5 - 2 * i];
          @fmovs(out, @get_dsd(mem4d_dsd, .{ .tensor_access = access }));
          const first = @get_dsd(mem1d_dsd, .{ .tensor_access = |i|{4} -> a[i, 0] });
          const moved = @increment_dsd_offset(first, shift, f32);
          @map(square, moved, 0.5, @set_dsd_base_addr(@set_dsd_length(out, 4), column));
          @fadds(&sum, sum, moved);
        }
        """,
    )
    a = np.arange(24.0).reshape(4, 6)
    np.testing.assert_array_equal(read("block"), a[1:3, 5::-2].T.ravel())
    np.testing.assert_array_equal(read("column"), a[:, 2] ** 2 / 2)
    assert read("sum") == 100 + a[:, 2].sum()


def test_unused_globals_take_no_memory_and_are_not_checked(tmp_path):
    source = (
        "var big: [20000]f32; var wrong: color = 1.5; var used: u16; fn main() void { used = 1; }"
    )
    (program,) = compile_pe(tmp_path, source).programs
    assert [variable.name for variable in program.variables] == ["used"]


def test_windows_line_ends_a_byte_order_mark_and_tabs_are_fine(tmp_path):
    read = run_pe(tmp_path, "\ufeffvar x: i16;\r\n// é\r\nfn main() void {\r\n\tx = 3;\r\n}\r\n")
    assert read("x") == 3


def test_older_sources_may_import_from_the_folder_of_the_layout(tmp_path):
    (tmp_path / "lib").mkdir()
    files = {"lib/a.csl": 'const b = @import_module("lib/b.csl");', "lib/b.csl": "const n = 7;"}
    source = 'const a = @import_module("lib/a.csl"); var x: i16; fn main() void { x = a.b.n; }'
    assert run_pe(tmp_path, source, files)("x") == 7
    with pytest.raises(PhotomaskError, match="cannot read"):
        compile_pe(tmp_path, source, files, strict=True)


def test_a_repeated_second_source_and_a_fifo_first_used_in_a_function(tmp_path):
    read = run_pe(
        tmp_path,
        """
        var one = [1]f32{9.0};
        var ring: [8]u32;
        var out: [4]f32;
        const fifo = @allocate_fifo(ring);
        fn main() void {
          const three = @get_dsd(mem1d_dsd, .{ .tensor_access = |i|{3} -> out[i] });
          @fadds(three, three, @get_dsd(mem1d_dsd, .{ .tensor_access = |i|{65535} -> one[0] }));
          @set_fifo_write_length(fifo, 3);
          @mov32(fifo, three);
          @set_fifo_read_length(fifo, 3);
          @mov32(@increment_dsd_offset(three, 1, u32), fifo);
        }
        """,
    )
    assert read("out").tolist() == [9, 9, 9, 9]


def test_zeroed_arrays_are_neighbours_whatever_is_declared_between(tmp_path):
    source = """
        var a: [5]f32; var between: u16 = 7; var b: [5]f32; var apart: u16 = 1;
        fn main() void { apart = @bitcast(u16, &b) - @bitcast(u16, &a) + between; }"""
    assert run_pe(tmp_path, source)("apart") == 20 + 7
