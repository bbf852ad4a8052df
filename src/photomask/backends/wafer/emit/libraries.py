"""Importing our CSL libraries for reductions and streams, if the program has any."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, IntegerAttr
from xdsl.ir import Block

from photomask.backends.wafer.emit.statements import add, identifier, import_module, string
from photomask.dialects import csl, stream, tile
from photomask.dialects.csl import Expression, LiteralOp, NameOp, StructOp


def plan_symbol(number: int) -> str:
    """The name by which the host finds the plan of a table."""
    return f"plan{number}"


def _number(attribute: IntegerAttr[I64]) -> Expression:
    return LiteralOp(attribute.value.data)


def stream_colors(channel: stream.ChannelOp) -> dict[str, Expression]:
    """As <memcpy/get_params> takes them."""
    colors = {"MEMCPYH2D_1": channel.receive_color, "MEMCPYD2H_1": channel.send_color}
    return {name: _number(color) for name, color in colors.items() if color is not None}


def import_line(out: Block, name: str, dimension: int, length: int) -> None:
    headings = {way: heading for heading, way in tile.HEADINGS.items()}
    functions = {
        f"{function}_{way}": NameOp(f"{headings[tile.Heading(dimension, sign)]}.{function}")
        for way, sign in (("up", 1), ("down", -1))
        for function in ("connect", "shift")
    }
    import_module(out, name, "line.csl", StructOp(length=LiteralOp(length), **functions))


def import_streams(out: Block, channel: stream.ChannelOp, tables: Sequence[stream.TableOp]) -> None:
    add(out, csl.CommentOp("Tables that stream from and to the host while the program runs."))
    inward: dict[str, Expression] = {}
    if channel.receive_color is not None and channel.receive_queue is not None:
        inward = {
            "receives": LiteralOp("true"),
            "receive_color": _number(channel.receive_color),
            "receive_queue": _number(channel.receive_queue),
        }
    parameters = StructOp(
        send_color=_number(channel.send_color),
        send_queue=_number(channel.send_queue),
        **inward,
        on_done=NameOp("control.transfer_done"),
        done_id=identifier("local_task_id", channel.task_id),
    )
    import_module(out, "host", "host.csl", parameters)
    for number, table in enumerate(tables):
        parameters = StructOp(
            number=LiteralOp(number),
            symbol=string(plan_symbol(number)),
            most_entries=_number(table.entries),
            entry_words=LiteralOp(table.entry_words),
            window_size=LiteralOp(max(table.window.value.data, 1)),
            transfer=NameOp("host.transfer"),
        )
        import_module(out, table.sym_name.data, "table.csl", parameters)
