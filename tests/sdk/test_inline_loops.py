"""`inline for`, which only the SDK's release notes describe."""

import pytest
from support.sdk import run_main

from photomask.errors import PhotomaskError

RESULTS = "export var results: [4]i16; var limit: i16 = 3;"


def results(folder, body):
    return run_main(folder, RESULTS, body).read_symbol(0, 0, "results", "i2").tolist()


def test_captures_are_constants_and_compile_time_variables_can_change(tmp_path):
    body = """
    comptime var total: i16 = 0;
    inline for (@range(i16, 1, 8, 2)) |odd, index| {
      const scratch = @zeros([odd]i16);
      total += @element_count(@type_of(scratch));
      results[index] = total;
    }
    @comptime_assert(total == 16);
    """
    assert results(tmp_path, body) == [1, 4, 9, 16]


def test_run_time_can_skip_and_leave_iterations(tmp_path):
    body = """
    outer: inline for ([4]i16{ 0, 1, 2, 3 }) |i| {
      if (i == limit) { break :outer; }
      if (i == limit - 2) { continue; }
      results[i] = 10 + i;
    }
    """
    assert results(tmp_path, body) == [10, 0, 12, 0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("inline for (@range(i16, limit)) |i| {}", "known at compile time"),
        ("inline while (true) {}", "expected 'for'"),
        (
            "comptime var n = 0; inline for (@range(i16, 4)) |i| { if (i == limit) n += 1; }",
            "run time decides",
        ),
    ],
)
def test_what_cannot_be_unrolled_is_refused(tmp_path, body, message):
    with pytest.raises(PhotomaskError, match=message):
        results(tmp_path, body)
