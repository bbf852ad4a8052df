"""Costs as data, and a user's changes to them."""

import json
from dataclasses import fields
from pathlib import Path

import pytest
from support.commands import EXAMPLES, photomask, photomask_process, write
from support.sdk import write_program

from photomask.errors import PhotomaskError
from photomask.isa.vector import VECTOR_OPERATIONS
from photomask.machine import WSE2, WSE3, Costs, read_costs, with_costs


def costs_file(folder, **costs):
    return write(folder / "costs.json", json.dumps({"version": 1, "costs": costs}))


def test_every_cost_has_a_source_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "timing.md").read_text()
    for spec in fields(Costs):
        assert spec.metadata["source"]
        if spec.name != "simd_widths":
            figures = (json.dumps(getattr(m.costs, spec.name)) for m in (WSE2, WSE3))
            row = " | ".join(figure.removesuffix(".0") for figure in figures)
            assert f"| `{spec.name}` | {row} |" in manual
    assert set(WSE2.costs.simd_widths) == {operation.name for operation in VECTOR_OPERATIONS}


def test_a_file_changes_only_what_it_names(tmp_path):
    changes = read_costs(costs_file(tmp_path, hop_latency=5, simd_widths={"fmacs": 2}))
    costs = with_costs(WSE3, changes).costs
    assert (costs.hop_latency, costs.task_switch) == (5, WSE3.costs.task_switch)
    assert (costs.simd_widths["fmacs"], costs.simd_widths["fadds"]) == (2, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "is not JSON"),
        ("[]", "has no version"),
        ('{"version": 2, "costs": {}}', "has version 2"),
        ('{"version": 1, "hop_latency": 2}', '"version" and "costs" alone'),
        ('{"version": 1, "costs": {"hop_latncy": 2}}', "did you mean hop_latency"),
        ('{"version": 1, "costs": {"hop_latency": 0}}', "from 1 to 31, not 0"),
        ('{"version": 1, "costs": {"hop_latency": 1.5}}', "whole number"),
        ('{"version": 1, "costs": {"load": NaN}}', "load must be a number"),
        ('{"version": 1, "costs": {"load": true}}', "load must be a number"),
        ('{"version": 1, "costs": {"banks": 6}}', "2, 4 or 8"),
        ('{"version": 1, "costs": {"shared_datapath": 1}}', "true or false"),
        ('{"version": 1, "costs": {"simd_widths": 2}}', "must name operations"),
        ('{"version": 1, "costs": {"simd_widths": {"fmac": 2}}}', "no operation named"),
        ('{"version": 1, "costs": {"simd_widths": {"fmacs": 0}}}', "from 1 to 16"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    with pytest.raises(PhotomaskError, match=message):
        read_costs(write(tmp_path / "costs.json", text))


def test_run_reports_simulated_cycles_only_when_timed(tmp_path):
    def report(*options):
        path = tmp_path / "report.json"
        outcome = photomask("run", EXAMPLES / "advection.mlir", "--report", path, *options)
        assert outcome.status == 0, outcome.stderr
        return json.loads(path.read_text())["kernels"][0]

    assert report()["cycles_per_step"] is None
    usual = report("--timed", "--check")
    slower = report("--timed", "--costs", costs_file(tmp_path, operation_start=100))
    assert usual["cycles_source"] == "simulated"
    assert 0 < usual["cycles_per_step"] < slower["cycles_per_step"] - 100


def test_sdk_times_a_host_script(tmp_path):
    source = """const time = @import_module("<time>");
        var before: [3]u16; var after: [3]u16; var taken = @zeros([1]u32);
        fn work() void {
          time.get_timestamp(&before);
          time.get_timestamp(&after);
          taken[0] = @as(u32, after[0] - before[0]);
          sys.unblock_cmd_stream();
        }"""
    flags = write_program(tmp_path, source, {"taken": "[*]u32", "work": "fn() void"})
    host = """
        import numpy as np
        from cerebras.sdk.runtime.sdkruntimepybind import SdkRuntime
        runner, taken = SdkRuntime("out"), np.zeros(1, np.uint32)
        runner.load()
        runner.run()
        runner.launch("work", nonblock=False)
        runner.memcpy_d2h(taken, runner.get_id("taken"), 0, 0, 1, 1, 1)
        print(taken[0], runner.profile().launched[0, 0] > 2 * taken[0])
        """
    write(tmp_path / "run.py", host)
    script = f"cslc {' '.join(flags)} -o out && cs_python run.py"
    costs = costs_file(tmp_path, timestamp=777)
    outcome = photomask_process(
        "sdk", "--timed", "--costs", costs.name, "sh", "-c", script, cwd=tmp_path
    )
    assert outcome.stdout.split() == ["777", "True"], outcome.stderr
