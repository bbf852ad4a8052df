"""`SdkLayout` itself: regions, the connections between them, and streams to the host."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from photomask.errors import PhotomaskError
from photomask.files import write_folder
from photomask.isa.image import Direction, FabricImage
from photomask.machine import MACHINES
from photomask.sdk import symbols
from photomask.sdk.build import Stream, save_build, show_warnings
from photomask.sdk.layout.elements import FP16TYPE, Color, IntVector
from photomask.sdk.layout.region import CodeRegion, PortHandle
from photomask.sdk.layout.source import color_typed_params, layout_source
from photomask.sdk.layout.wiring import ColorKey, Net, neighbour, wire
from photomask.sdk.platforms import SdkCompileArtifacts, SdkExecutionPlatform, SdkTarget


class _Tap(NamedTuple):
    """A stream on a route that the script painted itself."""

    is_input: bool
    pe: IntVector
    color: Color


class SdkLayout:
    def __init__(
        self, platform: SdkExecutionPlatform | SdkTarget, *, msg_level: str = "WARNING"
    ) -> None:
        target = platform.target if isinstance(platform, SdkExecutionPlatform) else platform
        if not isinstance(target, SdkTarget):
            raise PhotomaskError(
                "photomask cannot read the vendor's fabric files",
                remedy="give SdkLayout an SdkTarget, or the result of get_platform",
            )
        self._machine = MACHINES[target.value]
        self._regions: dict[str, CodeRegion] = {}
        self._connections: list[tuple[PortHandle, PortHandle]] = []
        self._streams: dict[str, PortHandle | _Tap] = {}
        self._ports_in_use: set[str] = set()

    def create_code_region(
        self, source: str | os.PathLike[str], name: str, width: int, height: int
    ) -> CodeRegion:
        if name in self._regions:
            raise PhotomaskError(f"there is already a region named {name}")
        region = CodeRegion(Path(source).absolute(), name, width, height)
        self._check_fits(region)
        self._regions[name] = region
        return region

    def hstack(self, children: Sequence[CodeRegion], origin: IntVector | None = None) -> int:
        x, y = origin or children[0].origin
        width = 0
        for child in children:
            child.place(x + width, y)
            width += child.width
        return width

    def vstack(self, children: Sequence[CodeRegion], origin: IntVector | None = None) -> int:
        x, y = origin or children[0].origin
        height = 0
        for child in children:
            child.place(x, y + height)
            height += child.height
        return height

    def connect(self, tx: PortHandle, rx: PortHandle) -> None:
        if (len(tx.pes), tx.data_size) != (len(rx.pes), rx.data_size):
            raise PhotomaskError(
                f"{tx.name} sends {tx.data_size} elements from {len(tx.pes)} PEs, but "
                f"{rx.name} receives {rx.data_size} on {len(rx.pes)}"
            )
        self._claim(tx, is_input=False)
        self._claim(rx, is_input=True)
        self._connections.append((tx, rx))

    # The simulator's host link reaches any router and never fills, so no PE relays or buffers.
    def create_input_stream(
        self, port: PortHandle, io_loc: IntVector | None = None, io_buffer_size: int = 1024
    ) -> str:
        return self._stream_at(port, is_input=True)

    def create_output_stream(
        self, port: PortHandle, io_loc: IntVector | None = None, io_buffer_size: int = 1024
    ) -> str:
        return self._stream_at(port, is_input=False)

    def create_input_stream_from_loc(self, loc: IntVector, color: Color, prefix: str = "") -> str:
        return self._add_stream(f"{prefix}{color.get_global_name()}_in", _Tap(True, loc, color))

    def create_output_stream_from_loc(self, loc: IntVector, color: Color, prefix: str = "") -> str:
        return self._add_stream(f"{prefix}{color.get_global_name()}_out", _Tap(False, loc, color))

    def compile(
        self,
        out_prefix: str | os.PathLike[str],
        libs: Sequence[str] = (),
        cslc_prefix: str = "",
        save_port_map: bool = False,
        f16_type: FP16TYPE = FP16TYPE.F16,
    ) -> SdkCompileArtifacts:
        """Write the folder `out_prefix`. Its `out.json` always holds the port map."""
        # Imported late: host scripts that compile nothing start faster without it.
        from photomask.csl import Options, compile_layout

        if cslc_prefix:
            raise PhotomaskError("photomask's SdkLayout cannot use another compiler (cslc_prefix)")
        regions = list(self._regions.values())
        if not regions:
            raise PhotomaskError("the layout is empty", remedy="call create_code_region")
        for region in regions:
            self._check_fits(region)
        nets = wire(regions, self._connections, self._machine)
        streams = {name: _locate(end, nets) for name, end in self._streams.items()}
        folder = Path(out_prefix)
        write_folder(folder, {"layout.csl": layout_source(regions, nets)})
        options = Options(
            machine=self._machine,
            offset=(0, 0),
            memcpy=False,
            fp16_format=f16_type.value,
            import_paths=tuple(map(Path, libs)),
            # SDK 2.10 puts two 16-bit elements in a wavelet by default, and SDK 1.4 one.
            pack_16bit=not any(map(color_typed_params, regions)),
        )
        image = compile_layout(folder / "layout.csl", options)
        for region in regions:
            _fill_symbols(image, region)
        save_build(folder, image, streams)
        show_warnings(image.warnings)
        return SdkCompileArtifacts(folder)

    def _check_fits(self, region: CodeRegion) -> None:
        width, height = self._machine.fabric
        right, bottom = region.absolute(region.whole.lower_right)
        if right > width or bottom > height:
            raise PhotomaskError(f"the region {region.name} leaves the {width} x {height} fabric")

    def _claim(self, port: PortHandle, is_input: bool) -> None:
        if port.is_input != is_input:
            raise PhotomaskError(f"{port.name} is not an {'input' if is_input else 'output'} port")
        if port.name in self._ports_in_use:
            raise PhotomaskError(f"the port {port.name} is connected already")
        self._ports_in_use.add(port.name)

    def _stream_at(self, port: PortHandle, is_input: bool) -> str:
        if len(port.pes) != 1:
            raise PhotomaskError(
                f"a stream needs a port one PE wide, and {port.name} has {len(port.pes)}",
                remedy="connect it to a region that spreads or gathers the data",
            )
        self._claim(port, is_input)
        return self._add_stream(port.name, port)

    def _add_stream(self, name: str, end: PortHandle | _Tap) -> str:
        if name in self._streams:
            raise PhotomaskError(f"the stream {name} exists already", remedy="give it a prefix")
        self._streams[name] = end
        return name


def _locate(end: PortHandle | _Tap, nets: Mapping[ColorKey, Net]) -> Stream:
    net = nets.get(end.color.key, Net([]))
    if isinstance(end, PortHandle):
        pe, sides = end.pes[0], [end.edge.value]
    else:
        pe = end.pe
        sides = [
            side
            for position in net.routes.get(pe, ())
            for side in (position.rx if end.is_input else position.tx)
            if side is not Direction.RAMP and neighbour(pe, side) not in net.routes
        ]
    if not sides or net.color is None:
        raise PhotomaskError(
            f"the route of {end.color.get_global_name()} at {tuple(pe)} has no open end "
            f"for a stream {'in' if end.is_input else 'out'}"
        )
    return Stream(end.is_input, pe.x, pe.y, sides[0], net.color)


def _fill_symbols(image: FabricImage, region: CodeRegion) -> None:
    """Give each PE a copy of its program, with its own data in the first state of memory."""
    if not region.symbols:
        return
    for local in region.within(region.whole):
        x, y = region.absolute(local)
        program = symbols.program_at(image, x, y)
        memory = bytearray(program.memory)
        for name, blocks in region.symbols.items():
            span, block = symbols.variable_span(program, name), blocks[local.y, local.x]
            if block.size > (size := span.stop - span.start):
                raise PhotomaskError(
                    f"set_symbol_all gives each PE {block.size} bytes, but {name} holds {size}"
                )
            memory[span.start : span.start + block.size] = block.tobytes()
        image.program_of[y, x] = len(image.programs)
        image.programs.append(replace(program, memory=bytes(memory)))
