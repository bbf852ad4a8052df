"""Making and changing data structure descriptors."""

from __future__ import annotations

import itertools
import math

from photomask.csl import types
from photomask.csl.builtins.invocation import Invocation, Settings, builtin, known_data
from photomask.csl.builtins.reserved import unreserved
from photomask.csl.semantics import memory, places
from photomask.csl.semantics.coercion import coerce, convert, members, wrap
from photomask.csl.semantics.context import Context, rule
from photomask.csl.semantics.expressions import known_integer, place
from photomask.csl.syntax import tree
from photomask.csl.types import ArrayType, DescriptorType, PointerType, Type
from photomask.csl.values import Address, Held, Known, Patched, Value, anonymous, zero
from photomask.errors import PhotomaskError
from photomask.isa.vector import UNSET, Flag, Word

_MEMORY_FIELDS = ("base_address", "offset", "stride", "extent")
_FABRIC_FIELDS = ("extent", "fabric_color", "simd_mode", "control_transform", "priority")
_FLAGS = {
    "wavelet_index_offset": Flag.INDEX_OFFSET,
    "control": Flag.CONTROL,
    "control_transform": Flag.CONTROL_TRANSFORM,
    "advance_switch": Flag.ADVANCE_SWITCH,
}
_CHOICES = {
    "zero": {"first_source": Flag.ZERO_FIRST_SOURCE, "second_source": Flag.ZERO_SECOND_SOURCE},
    "priority": {"high": Flag.PRIORITY_HIGH, "medium": Flag.PRIORITY_MEDIUM, "low": Flag(0)},
    "simd_mode": dict.fromkeys(("simd_32", "simd_64", "simd_32_or_64", "simd_max"), Flag.PACKED)
    | {"simd_off": Flag(0)},
}
_LOOPS = 4


def patch(context: Context, descriptor: Value, changes: dict[int, Value | int]) -> Value:
    """A copy of a descriptor with some words replaced. What is known stays known."""
    type_ = descriptor.type
    assert isinstance(type_, DescriptorType)
    base = descriptor.base if isinstance(descriptor, Patched) else descriptor
    pending = dict(descriptor.changes) if isinstance(descriptor, Patched) else {}
    for word, change in changes.items():
        pending[word] = (
            Known(types.U16, change)
            if isinstance(change, int)
            else memory.snapshot(context, change)
        )
    if isinstance(base, Known):
        words = list(base.data)
        for word in [word for word, value in pending.items() if isinstance(value, Known)]:
            bits = memory.operand(context, pending.pop(word))
            words[word] = bits & 0xFFFF if isinstance(bits, int) else bits
        base = Known(type_, tuple(words))
    return Patched(type_, base, pending) if pending else base


def _word(context: Context, descriptor: Value, word: int) -> Value:
    if isinstance(descriptor, Patched):
        return descriptor.changes.get(word) or _word(context, descriptor.base, word)
    if isinstance(descriptor, Known):
        return Known(types.U16, descriptor.data[word])
    return memory.load(context, types.U16, memory.in_memory(context, descriptor).shifted(2 * word))


def blank(context: Context, type_: DescriptorType, words: dict[int, Value | int]) -> Value:
    return patch(context, zero(type_), {Word.KIND: type_.kind.value, **words})


def _anchor(context: Context, base: Value) -> Value:
    """An address in the variable that `base` came from, even if it points just outside it."""
    address = memory.operand(context, base)
    return Known(types.U16, Address(address.symbol)) if isinstance(address, Address) else base


def _advance(context: Context, pointer: Value, count: Value, element_bytes: int) -> Value:
    start = memory.operand(context, pointer)
    if isinstance(count, Known):
        distance = int(count.data) * element_bytes
        if isinstance(start, Address):
            return Known(types.U16, Address(start.symbol, start.offset + distance))
        if isinstance(start, int):
            return Known(types.U16, start + distance)
        if distance == 0:
            return pointer
        return memory.compute(context, types.U16, "add", start, distance)
    scaled = context.out.compute("mul", memory.operand(context, count), element_bytes)
    return memory.compute(context, types.U16, "add", scaled, start)


def sized(context: Context, value: Value, type_: types.IntType) -> Value:
    """A length, stride or offset. The examples give 16-bit ones either signedness at run time."""
    if isinstance(value, Held) and {value.type, type_} == {types.I16, types.U16}:
        return convert(context, value, type_)
    return coerce(context, value, type_)


def _element(pointer: Value) -> Type:
    type_ = pointer.type
    if not isinstance(type_, PointerType):
        raise PhotomaskError(f"a DSD's base address must be a pointer, not {type_}")
    return type_.target.element if isinstance(type_.target, ArrayType) else type_.target


def _flags(settings: Settings) -> int:
    flags = [flag for name, flag in _FLAGS.items() if settings.flag(name)]
    for name, options in _CHOICES.items():
        flags.append(options.get(settings.choice(name, options) or "", Flag(0)))
    return sum(flags)


@builtin("get_dsd", 2)
def _get_dsd(call: Invocation) -> Value:
    type_ = call.type(0)
    if not isinstance(type_, DescriptorType) or type_ is types.FIFO:
        raise PhotomaskError(f"{type_} is not a kind of DSD", call.nodes[0].location)
    with call.about(1):
        if type_ in (types.FABIN, types.FABOUT):
            return blank(call.context, type_, _fabric_words(call, type_ is types.FABIN))
        if type_ is types.CIRCULAR:
            return blank(call.context, type_, _circular_words(call))
        return blank(call.context, type_, _memory_words(call, type_))


def _fabric_words(call: Invocation, is_input: bool) -> dict[int, Value | int]:
    context, by_queue = call.context, call.context.machine.queues_carry_colors
    name, queue_type = (
        ("input_queue", types.INPUT_QUEUE) if is_input else ("output_queue", types.OUTPUT_QUEUE)
    )
    sending = () if is_input else ("control", "wavelet_index_offset", "advance_switch", "zero")
    settings = call.settings(1, (name, *_FABRIC_FIELDS, *sending))
    if name not in settings and (by_queue or "fabric_color" not in settings):
        settings.value(name)
    if not (is_input or by_queue):
        settings.value("fabric_color")
    if "fabric_color" in settings and (by_queue or (is_input and name in settings)):
        context.outdated("'.fabric_color' here", "bind the colour with @initialize_queue")
    if name in settings:
        unreserved(call, settings.value(name, queue_type), once_legal="fabric_color" in settings)
    if "fabric_color" in settings:
        unreserved(call, settings.value("fabric_color", types.COLOR))
    packed = context.unit.session.options.pack_16bit and "simd_mode" not in settings
    return {
        Word.FLAGS: _flags(settings) | (Flag.PACKED.value if packed else 0),
        Word.LENGTH: sized(context, settings["extent"], types.U16) if "extent" in settings else 0,
        Word.COLOR: settings.value("fabric_color", types.COLOR)
        if "fabric_color" in settings
        else UNSET,
        Word.QUEUE: settings.value(name, queue_type) if name in settings else UNSET,
    }


def _circular_words(call: Invocation) -> dict[int, Value | int]:
    settings = call.settings(1, ("base_address", "extent", "wraparound"))
    base = settings.value("base_address")
    _element(base)
    assert isinstance(base.type, PointerType)
    size = base.type.target.count if isinstance(base.type.target, ArrayType) else None
    wraparound = int(settings.known("wraparound", types.U16, size))
    if not 0 < wraparound <= (size or wraparound):
        raise PhotomaskError("'.wraparound' must lie within the buffer")
    length = sized(call.context, settings.value("extent"), types.U16)
    return {Word.LENGTH: length, Word.ADDRESS: base, Word.ANCHOR: base, Word.WRAPAROUND: wraparound}


def _memory_words(call: Invocation, type_: Type) -> dict[int, Value | int]:
    context = call.context
    settings = call.settings(1, (*_MEMORY_FIELDS, "tensor_access", "wavelet_index_offset"))
    for name, value in settings.nested("tensor_access", _MEMORY_FIELDS).items():
        if name in settings:
            raise PhotomaskError(f"'.{name}' is given both directly and by '.tensor_access'")
        settings[name] = value

    def loops(name: str) -> list[Value]:
        value = settings.value(name)
        return (
            list(members(context, value).values())
            if isinstance(value.type, types.StructType)
            else [value]
        )

    base, extents = settings.value("base_address"), loops("extent")
    strides = loops("stride") if "stride" in settings else [Known(types.I8, 1)] * len(extents)
    most = 1 if type_ is types.MEM1D else _LOOPS
    if not 1 <= len(extents) <= most or len(strides) != len(extents):
        count = "one loop" if most == 1 else "one to four loops"
        raise PhotomaskError(f"a {type_} has {count}, each with an extent and a stride")
    offset = sized(context, settings.get("offset", Known(types.I16, 0)), types.I16)
    address = _advance(context, base, offset, _element(base).size)
    words: dict[int, Value | int] = {
        Word.FLAGS: _flags(settings),
        Word.ADDRESS: address,
        Word.ANCHOR: _anchor(context, base),
    }
    if type_ is types.MEM1D:
        return words | {
            Word.LENGTH: sized(context, extents[0], types.U16),
            Word.STRIDE: sized(context, strides[0], types.I8),
        }
    words |= {Word.EXTENTS + loop: 1 for loop in range(_LOOPS)}
    for loop, (extent, stride) in enumerate(zip(reversed(extents), strides, strict=True)):
        words[Word.EXTENTS + loop] = int(known_data(sized(context, extent, types.U16)))
        words[Word.STEPS + loop] = int(known_data(coerce(context, stride, types.I16)))
    return words


def tensor_pointer(context: Context, node: tree.Node) -> Value:
    """An array or a pointer, as a pointer."""
    tensor = place(context, node)
    return tensor.pointer(context) if isinstance(tensor.type, ArrayType) else tensor.read(context)


@rule(tree.TensorAccess)
def _tensor_access(context: Context, node: tree.TensorAccess, wanted: Type | None) -> Value:
    """`|i, j|{m, n} -> A[...]`, as the struct of base address, offset, strides and extents."""
    base = tensor_pointer(context, node.access.owner)
    _element(base)
    assert isinstance(base.type, PointerType)
    shape = base.type.target.shape if isinstance(base.type.target, ArrayType) else (1,)
    extents = [int(known_integer(context, extent)) for extent in node.extents]
    if len(extents) != len(node.variables):
        raise PhotomaskError("give one length for each loop variable")
    if len(node.access.indices) != len(shape):
        raise PhotomaskError(f"{base.type.target} takes {len(shape)} indices", node.access.location)

    def position(point: tuple[int, ...]) -> int:
        scope = context.scope()
        for name, number in zip(node.variables, point, strict=True):
            scope.names[name] = places.Cell(scope, Known(types.COMPTIME_INT, number), name)
        indices = [int(known_integer(scope, index)) for index in node.access.indices]
        return sum(index * math.prod(shape[axis + 1 :]) for axis, index in enumerate(indices))

    loops = range(len(extents))
    offset = position((0,) * len(extents))
    slopes = [wrap(position(tuple(int(i == j) for j in loops)) - offset, types.I16) for i in loops]
    for point in itertools.product(*({min(2, n // 2), max(0, n - 1)} for n in extents)):
        affine = offset + sum(slope * at for slope, at in zip(slopes, point, strict=True))
        if wrap(position(point) - affine, types.I16):
            raise PhotomaskError(
                "a DSD's indices must be affine, such as 2*i + 1", node.access.location
            )
    # A stride is the step from the end of the inner loops, and the innermost comes first.
    strides = [
        slopes[i] - sum(slopes[j] * (extents[j] - 1) for j in loops[i + 1 :])
        for i in reversed(loops)
    ]

    def tuple_of(numbers: list[int]) -> Value:
        return anonymous({str(i): Known(types.COMPTIME_INT, n) for i, n in enumerate(numbers)})

    return anonymous(
        {
            "base_address": memory.snapshot(context, base),
            "offset": coerce(context, Known(types.COMPTIME_INT, offset), types.I16),
            "stride": tuple_of(strides),
            "extent": tuple_of(extents),
        }
    )


def _descriptor(call: Invocation, *allowed: Type) -> Value:
    descriptor = call.value(0)
    if descriptor.type not in allowed:
        expected = " or ".join(map(str, allowed))
        raise PhotomaskError(
            f"@{call.name} takes {expected}, not {descriptor.type}", call.nodes[0].location
        )
    return descriptor


@builtin("set_dsd_base_addr", 2)
def _set_dsd_base_addr(call: Invocation) -> Value:
    descriptor = _descriptor(call, types.MEM1D, types.MEM4D)
    base = tensor_pointer(call.context, call.nodes[1])
    _element(base)
    anchor = _anchor(call.context, base)
    return patch(call.context, descriptor, {Word.ADDRESS: base, Word.ANCHOR: anchor})


@builtin("increment_dsd_offset", 3)
def _increment_dsd_offset(call: Invocation) -> Value:
    context, descriptor = call.context, _descriptor(call, types.MEM1D, types.MEM4D)
    with call.about(1):
        count = sized(context, context.evaluate(call.nodes[1], types.I16), types.I16)
    element = call.type(2)
    if not isinstance(element, types.ScalarType) or element.bits not in (16, 32):
        raise PhotomaskError(f"a DSD's elements have 16 or 32 bits, unlike {element}")
    address = _advance(context, _word(context, descriptor, Word.ADDRESS), count, element.size)
    return patch(context, descriptor, {Word.ADDRESS: address})


@builtin("set_dsd_length", 2)
def _set_dsd_length(call: Invocation) -> Value:
    descriptor = _descriptor(call, types.MEM1D, types.CIRCULAR, types.FABIN, types.FABOUT)
    with call.about(1):
        length = sized(call.context, call.context.evaluate(call.nodes[1], types.U16), types.U16)
    return patch(call.context, descriptor, {Word.LENGTH: length})


@builtin("set_dsd_stride", 2)
def _set_dsd_stride(call: Invocation) -> Value:
    descriptor = _descriptor(call, types.MEM1D)
    with call.about(1):
        stride = sized(call.context, call.context.evaluate(call.nodes[1], types.I8), types.I8)
    return patch(call.context, descriptor, {Word.STRIDE: stride})
