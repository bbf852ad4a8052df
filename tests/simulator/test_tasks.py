"""Which task runs when, and the limit on one that never stops."""

import pytest
from support.simulator import compile_row, in_every_order, pe, run

from photomask.errors import PhotomaskError

RECORDERS = """
    var order: u32 = 0;
    task one() void { order = 10 * order + 1; }
    task two() void { order = 10 * order + 2; }
    task three() void { order = 10 * order + 3; }
    comptime {
      @bind_local_task(one, id(11)); @bind_local_task(two, id(12)); @bind_local_task(three, id(13));
    }
"""


def orders(folder, body):
    image = compile_row(folder, pe(f"{RECORDERS} fn main() void {{ {body} }}"))
    return {int(run(image, seed).read(0, 0, "order")) for seed in [None, *range(40)]}


def test_activation_is_one_bit_and_blocking_holds_it(tmp_path):
    body = "@activate(id(11)); @activate(id(11)); @block(id(12)); @activate(id(12));"
    assert orders(tmp_path, body) == {1}


def test_high_priority_goes_first_and_equals_go_in_any_order(tmp_path):
    body = """tile.task_priority.set_task_priority(id(13));
        @activate(id(11)); @activate(id(12)); @activate(id(13));"""
    assert orders(tmp_path, body) == {312, 321}


def test_a_task_that_activates_itself_starves_no_other(tmp_path):
    poller = """
        var seen: f32 = 0.0;
        task arrive(value: f32) void { seen = value; }
        comptime { @bind_data_task(arrive, data_id(2)); }
        fn main() void { if (seen == 0.0) @activate(id(20)); }"""
    sender = "fn main() void { @fmovs(tx(2, 1), 5.0); }"
    image = compile_row(tmp_path, pe(poller, c2="EAST > RAMP"), pe(sender, c2="RAMP > WEST"))
    for simulator in in_every_order(image):
        assert simulator.read(0, 0, "seen") == 5


def test_shuffling_repeats_for_a_seed_and_exposes_a_race(tmp_path):
    racer = """var x: f32 = 1.0;
        fn main() void {
          @fmovs(tx(2, 1), vector(&x, 1), .{ .async = true });
          for (@range(i16, 4)) |_| { x += 1.0; }
        }"""
    receiver = "var got: f32 = 0.0; fn main() void { @fmovs(&got, rx(2, 1)); }"
    image = compile_row(tmp_path, pe(racer, c2="RAMP > EAST"), pe(receiver, c2="WEST > RAMP"))
    first, again = ([float(run(image, seed).read(1, 0, "got")) for seed in range(30)] for _ in "12")
    assert first == again
    assert len(set(first)) > 1


@pytest.mark.parametrize("body", ["while (going) {}", "@activate(id(20));"])
def test_a_pe_that_spins_meets_the_limit(tmp_path, body):
    image = compile_row(tmp_path, pe(f"var going = true;\nfn main() void {{ {body} }}"))
    with pytest.raises(PhotomaskError, match="100000 instructions without sending or receiving"):
        run(image, spin_limit=100_000)


def test_a_long_run_that_communicates_never_meets_it(tmp_path):
    source = """var count: u32 = 0;
        task again(value: u32) void {
          count = value;
          if (value < 50000) @mov32(tx(2, 1), value + 1);
        }
        comptime { @bind_data_task(again, data_id(2)); }
        fn main() void { @mov32(tx(2, 1), 1); }"""
    image = compile_row(tmp_path, pe(source, c2="RAMP > RAMP"))
    assert run(image, spin_limit=1000).read(0, 0, "count") == 50_000


@pytest.mark.parametrize(("loaded", "ran"), [("", 0), (", .activate = id(12)", 2)])
def test_an_asynchronous_dsr_decides_what_its_operation_activates(tmp_path, loaded, ran):
    source = f"""{RECORDERS} var x: [1]f32;
        fn main() void {{
          const out = @get_dsr(dsr_dest, 1);
          const from = @get_dsr(dsr_src1, 1);
          @load_to_dsr(out, tx(2, 1), .{{ .async = true{loaded} }});
          @load_to_dsr(from, vector(&x, 1));
          @fmovs(out, from, .{{ .async = true, .activate = id(11) }});
        }}"""
    sink = "var got: f32 = 0.0; fn main() void { @fmovs(&got, rx(2, 1)); }"
    image = compile_row(tmp_path, pe(source, c2="RAMP > EAST"), pe(sink, c2="WEST > RAMP"))
    for simulator in in_every_order(image):
        assert simulator.read(0, 0, "order") == ran
