// One cycle of a router. Each link carries a wavelet a cycle each way, and the colours that want it
// take turns. A wavelet moves only when every queue that it goes to has room.
#include "routing.hpp"
#include "timing.hpp"

namespace photomask {
namespace {

class RouterTurn {
 public:
  RouterTurn(Wafer& wafer, Pe& pe)
      : wafer_(wafer),
        pe_(pe),
        timing_(*wafer.timing),
        state_(timing_.routers[pe.index]),
        activity_(timing_.activity[pe.index]),
        now_(timing_.now) {}

  u64 run() {
    if (std::exchange(state_.cycle, now_) != now_) state_.used_exits = state_.used_entries = 0;
    const unsigned first = state_.last_color + 1;
    for (u64 untried = state_.movable; untried;) {
      const unsigned color = next_bit(untried, first);
      untried &= ~bit(color);
      route(color);
    }
    if (state_.queued & ~state_.blocked_queues) take_from_core();
    for (unsigned color : Bits{state_.feeding}) take_from_host(color);
    return next_;
  }

 private:
  void look_again(u64 cycle) { next_ = std::min(next_, cycle); }

  void look_again(unsigned color, u64 cycle) {
    state_.movable |= bit(color);
    look_again(cycle);
  }

  void route(unsigned color) {
    Router& router = wafer_.routers[color][pe_.index];
    state_.movable &= ~bit(color);
    for (unsigned side : Bits{router.route.rx}) {
      if (!router.links[side] || !router.listens(side)) continue;
      if (landed(router.links[side], now_)) {
        route_front(router, color, side);
      } else {
        look_again(color, next_landing(router.links[side], now_));
      }
    }
  }

  void route_front(Router& router, unsigned color, unsigned from) {
    const u64 exits = exits_for(wafer_, pe_, router, router.links[from]->at(0));
    for (unsigned side : Bits{exits}) {
      if (exit_has_room(wafer_, pe_.index, color, side)) continue;
      if (side == kRamp) {
        router.watched = true;
      } else {
        state_.blocked |= bit(color);
      }
      return;
    }
    if (exits & state_.used_exits) {
      contested_ = true;
      return look_again(color, now_ + 1);
    }
    if (!router.route.tx) warn_of_no_exit(wafer_, pe_, color);
    if (router.route.rx != bit(from)) check_collision(wafer_, pe_, color, from);
    check_circling(wafer_, pe_, color);
    state_.used_exits |= exits;
    if (!contested_) state_.last_color = color;

    pass_on(wafer_, pe_, color, from, exits, [&](unsigned side, Wavelet wavelet) {
      ++activity_.exits[side];
      if (side != kRamp) {
        return enter(wafer_.neighbour(pe_.index, side), opposite(side), wavelet,
                     timing_.costs.hop_latency);
      }
      const u64 arrival = now_ + timing_.costs.receive_latency;
      push_timed(wafer_, router.inbox, wavelet, arrival);
      pe_.arrived |= bit(color);
      if (router.reader) return timing_.wake_thread(pe_.index, router.reader->thread, arrival);
      timing_.wake_core(pe_.index, arrival);
    });
    if (router.links[from]) look_again(color, now_ + 1);
    if (from == kRamp) {
      state_.blocked_queues = 0;
    } else {
      wake_feeder(wafer_.neighbour(pe_.index, from), color ^ has(router.swaps, from));
    }
  }

  void wake_feeder(u32 pe, unsigned color) {
    TimedRouter& feeder = timing_.routers[pe];
    if (!has(feeder.blocked, color)) return;
    feeder.blocked &= ~bit(color);
    feeder.movable |= bit(color);
    timing_.wake_router(pe, now_);
  }

  // Behind another wavelet, it changes nothing for the router until that one has gone.
  void enter(u32 pe, unsigned side, Wavelet wavelet, u32 latency) {
    for_each_taker(wafer_, pe, wavelet.color, side, [&](unsigned taker) {
      Buffer*& link = wafer_.router(pe, taker).links[side];
      if (!link) {
        timing_.routers[pe].movable |= bit(taker);
        timing_.wake_router(pe, now_ + latency);
      }
      wavelet.color = taker;
      push_timed(wafer_, link, wavelet, now_ + latency);
    });
  }

  // Whether a wavelet can enter from the core or the host in this cycle, which it then must.
  bool claim_entry(unsigned side) {
    look_again(now_ + 1);
    return !has(std::exchange(state_.used_entries, state_.used_entries | bit(side)), side);
  }

  void take_from_core() {
    const unsigned first = state_.last_queue + 1;
    for (u64 untried = state_.queued & ~state_.blocked_queues; untried;) {
      const unsigned queue = next_bit(untried, first);
      untried &= ~bit(queue);
      Buffer*& buffer = pe_.outputs[queue];
      if (!landed(buffer, now_)) {
        look_again(next_landing(buffer, now_));
        continue;
      }
      if (!link_has_room(wafer_, pe_.index, buffer->at(0).color, kRamp)) {
        state_.blocked_queues |= bit(queue);
        continue;
      }
      if (!claim_entry(kRamp)) return;
      enter(pe_.index, kRamp, buffer->at(0), timing_.ramp_latency);
      pop(wafer_, buffer, 1);
      ++activity_.sent;
      state_.last_queue = queue;
      if (pe_.writers[queue] != kNone) timing_.wake_thread(pe_.index, pe_.writers[queue], now_);
      if (buffer) return;
      state_.queued &= ~bit(queue);
      return check_flushes(wafer_, pe_);
    }
  }

  void take_from_host(unsigned color) {
    bool more = false;
    for (unsigned side : Bits{wafer_.routers[color][pe_.index].host_inputs}) {
      HostPort& port = wafer_.host_port(pe_.index, color, side, false);
      if (port.waiting() && link_has_room(wafer_, pe_.index, color, side) && claim_entry(side)) {
        enter(pe_.index, side, {port.words[port.taken], u8(color), false, false},
              timing_.costs.hop_latency);
        port.consume(1);
        wafer_.unseen_hops = 0;
      }
      more |= port.waiting() != 0;
    }
    if (!more) state_.feeding &= ~bit(color);
  }

  Wafer& wafer_;
  Pe& pe_;
  Timing& timing_;
  TimedRouter& state_;
  Activity& activity_;
  const u64 now_;
  u64 next_ = kNever;
  bool contested_ =
      false;  // A colour has lost a link in this turn, and must come early in the next.
};

}  // namespace

[[gnu::flatten]] u64 run_router(Wafer& wafer, Pe& pe) { return RouterTurn(wafer, pe).run(); }

}  // namespace photomask
