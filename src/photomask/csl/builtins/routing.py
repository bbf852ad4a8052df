"""Routes, switches and filters."""

from __future__ import annotations

from photomask.csl import types
from photomask.csl.builtins.invocation import Invocation, Settings, builtin, known_data
from photomask.csl.builtins.layout import place_on_pe
from photomask.csl.builtins.reserved import unreserved
from photomask.csl.semantics.coercion import coerce, members
from photomask.csl.semantics.context import Context
from photomask.csl.values import Known, Value
from photomask.errors import PhotomaskError
from photomask.isa.image import ColorConfig, Filter, FilterKind, PopMode, Route

_SIDES = 5
_POSITIONS = ("pos1", "pos2", "pos3")
_SWITCH_FIELDS = (*_POSITIONS, "current_switch_pos", "ring_mode", "pop_mode")
_FILTER_FLAGS = ("count_data", "count_control", "filter_control")
_FILTER_NUMBERS = ("init_counter", "limit1", "limit2", "max_counter", "min_idx", "max_idx")
_COUNTER_FIELDS = ("count_data", "count_control", "init_counter", "limit1", "max_counter")
_FILTER_FIELDS = {
    "counter": (*_COUNTER_FIELDS, "filter_control"),
    "sparse_counter": (*_COUNTER_FIELDS, "limit2"),
    "range": ("min_idx", "max_idx"),
}


@builtin("set_color_config", 4, block="layout")
def _set_color_config(call: Invocation) -> None:
    place_on_pe(call, _color_config(call, 2))


@builtin("set_local_color_config", 2, block="comptime")
def _set_local_color_config(call: Invocation) -> None:
    color, config = _color_config(call, 0)
    if color in call.context.tile.colors:
        raise PhotomaskError(f"colour {color} is configured twice")
    call.context.tile.colors[color] = config, call.location


@builtin("get_filter_id", 1)
def _get_filter_id(call: Invocation) -> Value:
    color, tile = int(call.known(0, types.COLOR)), call.context.tile
    local = {number for number, (config, _) in tile.colors.items() if config.filter}
    # The colour's own filter may be declared later; the compiler checks the answer at the end.
    number = sum(other < color for other in tile.filtered_colors | local)
    tile.filter_ids.setdefault(color, (number, call.location))
    return Known(types.U16, number)


def _color_config(call: Invocation, first: int) -> tuple[int, ColorConfig]:
    context, machine = call.context, call.context.machine
    color = int(known_data(unreserved(call, call.value(first, types.COLOR))))
    with call.about(first + 1):
        settings = call.settings(first + 1, ("routes", "switches", "filter", "teardown"))
        switches = settings.nested("switches", _SWITCH_FIELDS)
        routes = Settings(context, {}, ())
        if types.is_integer(settings.value("routes").type):
            route = _route_from_bits(settings.number("routes"))
        else:
            routes = settings.nested(
                "routes", ("rx", "tx", "pop_mode", "color_swap_x", "color_swap_y")
            )
            route = _route(context, routes)
        pop_modes = [mode.name.lower() for mode in PopMode]
        pop_mode = switches.choice("pop_mode", pop_modes) or routes.choice("pop_mode", pop_modes)
        config = ColorConfig(
            route,
            tuple(_switch_position(context, switches, name) for name in _POSITIONS),
            switches.number("current_switch_pos"),
            switches.flag("ring_mode"),
            PopMode[(pop_mode or "no_pop").upper()],
            routes.flag("color_swap_x"),
            routes.flag("color_swap_y"),
            _filter(settings),
            settings.flag("teardown"),
        )
        if config.position > len(_POSITIONS):
            raise PhotomaskError("'.current_switch_pos' must be 0 to 3")
        if (config.swap_x or config.swap_y) and machine.queues_carry_colors:
            raise PhotomaskError(f"CSL has no colour swap on {machine.name}")
        if any(map(any, config.switches)) and color not in machine.switchable_colors:
            usable = ", ".join(map(str, sorted(machine.switchable_colors)))
            raise PhotomaskError(
                f"colour {color} has no switches on {machine.name}", None, f"use {usable}"
            )
    return color, config


def _route_from_bits(bits: int) -> Route:
    if bits >> 2 * _SIDES:
        raise PhotomaskError(f"a route has 10 bits, but this is {bits:#x}")
    return Route(bits % (1 << _SIDES), bits >> _SIDES)


def _route(context: Context, settings: Settings) -> Route:
    return Route(*(_directions(context, settings[s]) if s in settings else 0 for s in ("rx", "tx")))


def _directions(context: Context, value: Value) -> int:
    sides = [value]
    if isinstance(value.type, types.StructType):
        sides = list(members(context, value).values())
    elif isinstance(value.type, types.ArrayType):
        sides = known_data(value)
    return sum({int(known_data(coerce(context, side, types.DIRECTION))) for side in sides})


def _switch_position(context: Context, switches: Settings, name: str) -> Route:
    if name in switches and types.is_integer(switches[name].type):
        route = _route_from_bits(switches.number(name))
    else:
        position = switches.nested(name, ("rx", "tx", "invalid"))
        route = Route() if position.flag("invalid") else _route(context, position)
    if route.rx.bit_count() > 1:
        raise PhotomaskError(f"'.{name}' can receive from one direction only")
    return route


def _filter(config: Settings) -> Filter | None:
    settings = config.nested("filter", ("kind", "fast_mode", *_FILTER_FLAGS, *_FILTER_NUMBERS))
    if not settings:
        return None
    kind = settings.choice("kind", [kind.name.lower() for kind in FilterKind])
    if kind is None:
        raise PhotomaskError("a filter needs a '.kind'")
    # `fast_mode` is undocumented; an official example sets it, and needs nothing of it.
    config.nested("filter", ("kind", "fast_mode", *_FILTER_FIELDS[kind]))
    data, control, only_control = map(settings.flag, _FILTER_FLAGS)
    numbers = map(settings.number, _FILTER_NUMBERS)
    return Filter(FilterKind[kind.upper()], data, control, only_control, *numbers)
