"""Small CSL programs, built and started through the SDK stand-ins."""

from pathlib import Path

import numpy as np

from photomask.sdk import stand_ins
from photomask.sdk.cslc import compile_command
from photomask.sdk.runtime import SdkRuntime

ARCHES = ("wse2", "wse3")

LAYOUT = """
const memcpy = @import_module("<memcpy/get_params>", .{{ .width = {w}, .height = {h}, {streams} }});
{prelude}
layout {{
  @set_rectangle({w}, {h});
  for (@range(u16, {w})) |x| {{
    for (@range(u16, {h})) |y| {{
      @set_tile_code(x, y, "pe.csl", .{{ .memcpy_params = memcpy.get_params(x), {params} }});
    }}
  }}
  {exports}
}}
"""
PE_PRELUDE = 'param memcpy_params;\nconst sys = @import_module("<memcpy/memcpy>", memcpy_params);\n'


def write_program(folder: Path, pe, exports, size=(1, 1), streams="", prelude="", params=""):
    """Write layout.csl and pe.csl, and return cslc's arguments. `exports` maps names to types.

    A pointer type exports the array of that name.
    """
    width, height = size
    names = symbols = pointers = ""
    for name, kind in exports.items():
        if kind.startswith("fn"):
            names += f'@export_name("{name}", {kind});'
            symbols += f"@export_symbol({name});"
        else:
            names += f'@export_name("{name}", {kind}, true);'
            pointers += f"var {name}_pointer: {kind} = &{name};\n"
            symbols += f'@export_symbol({name}_pointer, "{name}");'
    (folder / "layout.csl").write_text(
        LAYOUT.format(
            w=width, h=height, streams=streams, prelude=prelude, params=params, exports=names
        )
    )
    (folder / "pe.csl").write_text(f"{PE_PRELUDE}{pe}\n{pointers}comptime {{ {symbols} }}\n")
    fabric = [f"--fabric-dims={width + 7},{height + 2}", "--fabric-offsets=4,1"]
    return ["layout.csl", *fabric, "--memcpy", "--channels=1"]


def start(folder: Path, pe, exports, arch="wse3", shuffle=None, flags=(), **layout) -> SdkRuntime:
    arguments = write_program(folder, pe, exports, **layout)
    compile_command([*arguments, f"--arch={arch}", *flags], folder, strict=True)
    return start_built(folder / "out", shuffle)


def start_built(build, shuffle=None) -> SdkRuntime:
    with stand_ins(shuffle):
        runtime = SdkRuntime(build)
    runtime.load()
    runtime.run()
    return runtime


def run_main(folder: Path, declarations: str, body: str, **options) -> SdkRuntime:
    """Run `body` once on each PE, and return the stopped runtime."""
    pe = f"{declarations}\nfn main() void {{\n{body}\nsys.unblock_cmd_stream();\n}}"
    runtime = start(folder, pe, {"main": "fn() void"}, **options)
    runtime.launch("main")
    runtime.stop()
    return runtime


def put(runtime: SdkRuntime, name: str, data):
    """Copy 32-bit `data[y, x, :]` to the PEs."""
    height, width, count = data.shape
    runtime.memcpy_h2d(runtime.get_id(name), data.ravel(), 0, 0, width, height, count)


def get(runtime: SdkRuntime, name: str, shape, dtype=np.uint32):
    height, width, count = shape
    data = np.zeros(shape, dtype)
    runtime.memcpy_d2h(data, runtime.get_id(name), 0, 0, width, height, count)
    return data
