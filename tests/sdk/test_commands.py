"""A project's own shell script, run as a user runs it; and cslc's flags and output."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.sdk import write_program

from photomask.errors import PhotomaskError
from photomask.sdk import run_command
from photomask.sdk.cslc import compile_command

PE = """
param scale: u32;
var data = @zeros([2]u32);
fn work() void { data[1] = scale * data[0]; sys.unblock_cmd_stream(); }
fn spin() void { while (true) { data[0] += 1; } }
"""
EXPORTS = {"data": "[*]u32", "work": "fn() void", "spin": "fn() void"}
HOST = """\
import json, sys
import numpy as np
from cerebras.sdk.runtime.sdkruntimepybind import SdkRuntime
runner = SdkRuntime("my build", cmaddr=None)
runner.load()
runner.run()
data = np.array([7, 0], np.uint32)
runner.memcpy_h2d(runner.get_id("data"), data, 0, 0, 1, 1, 2)
print("launching", flush=True)
runner.launch(sys.argv[1], nonblock=False)
runner.memcpy_d2h(data, runner.get_id("data"), 0, 0, 1, 1, 2)
runner.stop()
print(data[1], int(json.load(open("my build/out.json"))["params"]["scale"]))
"""


@pytest.fixture
def flags(tmp_path, monkeypatch):
    folder = tmp_path / "a project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    flags = write_program(folder, PE, EXPORTS, prelude="param scale: u32;", params=".scale = scale")
    flags += ["--params=scale:6", "-o", "my build"]
    Path("run.py").write_text(HOST)
    Path("commands.sh").write_text(
        f'set -e\ncslc {shlex.join(flags)}\n"$1" run.py "$2"\necho finished\n'
    )
    return flags


@pytest.mark.parametrize("python", ["cs_python", "python"])
def test_a_script_compiles_and_runs(flags, capfd, python):
    assert run_command(["bash", "commands.sh", python, "work"], shuffle=3) == 0
    assert capfd.readouterr() == ("launching\n42 6\nfinished\n", "")


def test_a_host_error_shows_its_line_and_no_traceback(flags, capfd):
    assert run_command(["bash", "commands.sh", "cs_python", "wrok"]) == 1
    errors = capfd.readouterr().err
    assert "did you mean 'work'?" in errors
    assert "run.py:10: note: called here\n    runner.launch(sys.argv[1]" in errors
    assert "Traceback" not in errors


def test_the_spin_limit_is_adjustable(flags, capfd, monkeypatch):
    monkeypatch.setenv("PHOTOMASK_SPIN_LIMIT", "54321")
    assert run_command(["bash", "commands.sh", "cs_python", "spin"]) == 1
    assert "54321" in capfd.readouterr().err.replace(",", "")


def test_an_interrupt_stops_the_script_and_its_simulation(flags):
    command = [sys.executable, "-m", "photomask", "sdk", "bash", "commands.sh", "cs_python", "spin"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        assert process.stdout.readline() == "launching\n"
        process.send_signal(signal.SIGINT)
        # The pipes close only when every descendant has gone.
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (130, "")
    assert "Traceback" not in errors


def test_the_status_is_the_commands_own():
    assert run_command(["sh", "-c", "exit 7"]) == 7
    assert run_command(["cslc", "--no-such-flag"]) == 2
    assert run_command(["cslc", "missing.csl"]) == 1
    with pytest.raises(PhotomaskError, match="cannot run no-such-command"):
        run_command(["no-such-command"])


def test_out_json_holds_params_and_colors(tmp_path):
    prelude = "param a: i16; param b: i16; param route: color;"
    flags = write_program(tmp_path, "", {}, prelude=prelude)
    bindings = ["--params=a:-1,b:2", "--params", "b:0x10", "--colors=route:3"]
    compile_command([*bindings, "--arch", "wse3", *flags], tmp_path)
    summary = json.loads(Path("out/out.json").read_text())
    assert {name: int(value) for name, value in summary["params"].items()} == {"a": -1, "b": 16}
    assert int(summary["colors"]["route"]) == 3


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("--arch=wse1", "invalid choice"),
        ("--params=scale", "expected NAME:INTEGER"),
        ("--params=scale:1.5", "expected NAME:INTEGER"),
        ("--fabric-dims=8", "two numbers"),
        ("--fabric-dims=7,3", "fabric"),
        ("--channels=17", "1 to 16"),
        ("-o=run.py", "cannot create the folder"),
    ],
)
def test_bad_flags_are_refused(flags, extra, message):
    with pytest.raises(PhotomaskError, match=message):
        compile_command([*flags, extra], Path())


def test_old_sources_compile_unless_strict(flags, monkeypatch):
    source = Path("pe.csl")
    source.write_text(source.read_text().replace("params;", "params: comptime_struct;", 1))
    compile_command(flags, Path())
    built = Path("my build/image.photomask").read_bytes()
    with pytest.raises(PhotomaskError, match="comptime_struct"):
        compile_command([*flags, "--strict"], Path())
    monkeypatch.setenv("PHOTOMASK_STRICT", "1")
    with pytest.raises(PhotomaskError, match="comptime_struct"):
        compile_command(flags, Path())
    assert Path("my build/image.photomask").read_bytes() == built


def test_warnings_can_be_made_errors(tmp_path):
    flags = write_program(tmp_path, "", {}, params=".unknown = 1")
    assert "unknown" in compile_command(flags, tmp_path).warnings[0]
    with pytest.raises(PhotomaskError, match="unknown"):
        compile_command([*flags, "--warnings-as-errors"], tmp_path)


def test_libraries_are_found_on_the_import_path(tmp_path, monkeypatch):
    Path("libs").mkdir()
    Path("libs/mine.csl").write_text("const answer = 42;")
    pe = 'const mine = @import_module("<mine>"); comptime { @comptime_assert(mine.answer == 42); }'
    flags = write_program(tmp_path, pe, {})
    with pytest.raises(PhotomaskError, match="mine"):
        compile_command(flags, tmp_path)
    assert compile_command([*flags, "--import-path=libs"], tmp_path).programs
    monkeypatch.setenv("CSL_IMPORT_PATH", "elsewhere:libs")
    assert compile_command(flags, tmp_path).programs


def test_the_debug_shell_compiles_and_does_nothing_else(flags, capfd):
    assert run_command(["bash", "-c", shlex.join(["sdk_debug_shell", "compile", *flags])]) == 0
    assert json.loads(Path("my build/out.json").read_text())["params"] == {"scale": "6"}
    assert run_command(["bash", "-c", "sdk_debug_shell visualize"]) == 2
    assert "only the command 'compile'" in capfd.readouterr().err


def test_the_exports_are_listed_for_host_scripts(tmp_path):
    pe = "var data = @zeros([2]f32); fn step(count: u16) void {}"
    exports = {"data": "[*]f32", "step": "fn(u16) void"}
    compile_command(write_program(tmp_path, pe, exports), tmp_path)
    inputs = [{"name": "count", "type": "u16"}]
    assert json.loads(Path("out/bin/out_rpc.json").read_text())["rpc_symbols"] == [
        {"id": 0, "name": "data", "kind": "Var", "type": "[*]f32", "immutable": 0},
        {"id": 1, "name": "step", "kind": "Func", "type": "void", "inputs": inputs},
    ]


def test_flags_for_the_vendors_optimiser_change_nothing(flags):
    plain = compile_command(flags, Path()).programs
    extra = ["--g0", "--dump-dsr-alloc-graph", "--comptime-func-depth-limit", "99"]
    assert compile_command([*extra, *flags], Path()).programs == plain
