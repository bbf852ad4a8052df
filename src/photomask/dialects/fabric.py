"""Traffic between neighbouring PEs, and the hardware that carries it.

Traffic moves in rounds. Every PE starts the same transfers, at most one for each heading, and
awaits them all before it starts any more. Between rounds, sums may be gathered over the same links.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    f32,
    i16,
    i64,
)
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent, Pure
from xdsl.utils.exceptions import VerifyException

from photomask.dialects.dsd import VIEW
from photomask.dialects.tile import HEADINGS, BoxTransfer, ReadOp, SweepOp, verify_heading


@irdl_op_definition
class StartOp(BoxTransfer):
    """Start a transfer. Inside a sweep it moves only what the current chunk needs."""

    name = "fabric.start"


@irdl_op_definition
class ShiftOp(IRDLOperation):
    """Start sending `source` along `heading`, and receiving `target` from the other side.

    With `swap`, PEs trade them in pairs instead, and the even PE of a pair faces `heading`.
    """

    name = "fabric.shift"

    heading = prop_def(StringAttr)
    source = operand_def(VIEW)
    target = operand_def(VIEW)
    length = operand_def(i16)
    swap = opt_prop_def(UnitAttr)

    assembly_format = "$heading $source `to` $target `length` $length (`swap` $swap^)? attr-dict"

    def __init__(self, heading: str, source: SSAValue, target: SSAValue, length: SSAValue) -> None:
        properties = {"heading": StringAttr(heading)}
        super().__init__(operands=[source, target, length], properties=properties)

    def verify_(self) -> None:
        verify_heading(self.heading)


@irdl_op_definition
class AwaitOp(IRDLOperation):
    """End the round: go on when all that it started has left and arrived."""

    name = "fabric.await"

    assembly_format = "attr-dict"

    def headings(self) -> list[str]:
        """Those of the transfers in this round."""
        headings, op = [], self.prev_op
        while op is not None and not isinstance(op, AwaitOp):
            if isinstance(op, StartOp | ShiftOp):
                headings.append(op.heading.data)
            op = op.prev_op
        return headings

    def verify_(self) -> None:
        headings = self.headings()
        dimensions = {HEADINGS[heading].dimension for heading in headings}
        if len(dimensions) != 1 or len(set(headings)) != len(headings):
            raise VerifyException("a round runs along one dimension, at most once each way")


@irdl_op_definition
class GatherOp(IRDLOperation):
    """The sum of weight * source, each as read by the PE that many hops back along `heading`.

    The furthest term comes first. Sources are reads, and weights are the same on every PE.
    """

    name = "fabric.gather"

    heading = prop_def(StringAttr)
    distances = prop_def(ArrayAttr[IntegerAttr[I64]])
    sources = var_operand_def()
    weights = var_operand_def(f32)
    result = result_def()

    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(HasParent(SweepOp))
    assembly_format = (
        "$heading $distances `(` $sources `)` `times` `(` $weights `)` attr-dict"
        " `:` type($sources) `->` type($result)"
    )

    def __init__(
        self,
        heading: str,
        distances: Sequence[int],
        sources: Sequence[SSAValue],
        weights: Sequence[SSAValue],
    ) -> None:
        hops = ArrayAttr(IntegerAttr(distance, i64) for distance in distances)
        super().__init__(
            operands=[sources, weights],
            properties={"heading": StringAttr(heading), "distances": hops},
            result_types=[sources[0].type],
        )

    @property
    def hops(self) -> list[int]:
        return [distance.value.data for distance in self.distances]

    @property
    def reach(self) -> int:
        return max(self.hops)

    def verify_(self) -> None:
        verify_heading(self.heading)
        if not 0 < len(self.sources) == len(self.hops) == len({n for n in self.hops if n > 0}):
            raise VerifyException("each source has a positive distance of its own")
        if not all(isinstance(source.owner, ReadOp) for source in self.sources):
            raise VerifyException("each source is a read")


@irdl_op_definition
class PortOp(IRDLOperation):
    """The next `length` words to leave along `heading`; or, with `inward`, to arrive along it.

    An instruction that has it as an operand waits for the PE at the other end.
    """

    name = "fabric.port"

    heading = prop_def(StringAttr)
    length = operand_def(i16)
    inward = opt_prop_def(UnitAttr)
    result = result_def(VIEW)

    assembly_format = "$heading `length` $length (`inward` $inward^)? attr-dict"

    def __init__(self, heading: str, length: SSAValue, inward: bool) -> None:
        properties = {"heading": StringAttr(heading), "inward": UnitAttr() if inward else None}
        super().__init__(operands=[length], properties=properties, result_types=[VIEW])

    def verify_(self) -> None:
        verify_heading(self.heading)


@irdl_op_definition
class PositionOp(IRDLOperation):
    """This PE's x (0) or y (1)."""

    name = "fabric.position"

    dimension = prop_def(IntegerAttr[I64])
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$dimension attr-dict"

    def __init__(self, dimension: int) -> None:
        properties = {"dimension": IntegerAttr(dimension, i64)}
        super().__init__(properties=properties, result_types=[IndexType()])


@irdl_op_definition
class LinkOp(IRDLOperation):
    """The hardware behind one heading.

    A router cannot both send and deliver a colour that runs one way, so PEs alternate as on a
    chessboard: those with x + y even send on `even_color` and receive on `odd_color`.
    """

    name = "fabric.link"

    heading = prop_def(StringAttr)
    even_color = prop_def(IntegerAttr[I64])
    odd_color = prop_def(IntegerAttr[I64])
    send_queue = prop_def(IntegerAttr[I64])
    receive_queue = prop_def(IntegerAttr[I64])
    task_id = prop_def(IntegerAttr[I64])

    assembly_format = (
        "$heading `colors` $even_color `,` $odd_color `send_queue` $send_queue"
        " `receive_queue` $receive_queue `task` $task_id attr-dict"
    )

    def __init__(self, heading: str, **ids: int) -> None:
        numbers = {key: IntegerAttr(value, i64) for key, value in ids.items()}
        super().__init__(properties={"heading": StringAttr(heading), **numbers})

    def verify_(self) -> None:
        verify_heading(self.heading)
        if self.even_color == self.odd_color or self.send_queue == self.receive_queue:
            raise VerifyException("sending and receiving need their own colours and microthreads")


Fabric = Dialect("fabric", [StartOp, ShiftOp, AwaitOp, GatherOp, PortOp, PositionOp, LinkOp])
