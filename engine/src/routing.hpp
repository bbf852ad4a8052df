// One wavelet's passage through one router, whichever clock says when.
#pragma once

#include "burst.hpp"
#include "transport.hpp"

namespace photomask {

inline bool link_has_room(Wafer& wafer, u32 pe, unsigned color, unsigned side) {
  bool room = true;
  for_each_taker(wafer, pe, color, side, [&](unsigned taker) {
    room &= held(wafer.router(pe, taker).links[side]) < wafer.machine.router_depth;
  });
  return room;
}

inline bool exit_has_room(Wafer& wafer, u32 pe, unsigned color, unsigned side) {
  const Router& router = wafer.router(pe, color);
  if (side == kRamp) return held(router.inbox) < input_depth(wafer, router);
  if (has(router.host_outputs, side)) {
    const HostPort& port = wafer.host_port(pe, color, side, true);
    return port.waiting() < port.capacity;
  }
  return link_has_room(wafer, wafer.neighbour(pe, side), color, opposite(side));
}

inline Filter* active_filter(Pe& pe, const Router& router) {
  return router.filter != kNone && has(router.route.tx, kRamp) ? &pe.extras().filters[router.filter]
                                                               : nullptr;
}

inline u64 exits_for(Wafer& wafer, Pe& pe, const Router& router, Wavelet wavelet) {
  u64 exits = open_exits(wafer, pe.index, router);
  if (wavelet.control && skips_core(wavelet.payload)) exits &= ~(bit(kRamp) | router.host_outputs);
  const Filter* filter = active_filter(pe, router);
  return filter && !filter->passes(wavelet) ? exits & ~bit(kRamp) : exits;
}

// Takes the first wavelet that came from `from`, and calls `deliver(side, wavelet)` for each exit
// but the host's. It leaves by the old route, and the switch moves after it.
template <class Deliver>
void pass_on(Wafer& wafer, Pe& pe, unsigned color, unsigned from, u64 exits, Deliver deliver) {
  Router& router = wafer.router(pe.index, color);
  const Wavelet wavelet = router.links[from]->at(0);
  pop(wafer, router.links[from], 1);
  if (Filter* filter = active_filter(pe, router)) filter->count(1, wavelet.control);
  Wavelet onward{wavelet.payload, u8(color), wavelet.control, false};
  if (has(exits, kRamp)) deliver(kRamp, onward);
  if (wavelet.control) onward.payload = obey(router, wavelet.payload);
  if (wavelet.advances_switch) router.switches.advance();
  for (unsigned side : Bits{exits & ~bit(kRamp)}) {
    if (has(router.host_outputs, side)) {
      wafer.host_port(pe.index, color, side, true).words.push_back(wavelet.payload);
    } else {
      deliver(side, onward);
    }
  }
  if (router.teardown) {
    pe.extras().handlers_due |= bit(color);
    wafer.activate(pe, kTeardownTask);
  }
  if (!wavelet.plain()) reroute(wafer, pe, color);
}

}  // namespace photomask
