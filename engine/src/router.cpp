#include "router.hpp"

namespace photomask {
namespace {

constexpr unsigned kCommands = 8;
constexpr unsigned kOpcodeBits[kCommands] = {22, 25, 28, 1, 4, 7, 10, 13};
constexpr unsigned kSkipBits[kCommands] = {24, 27, 0, 3, 6, 9, 12, 15};

// The vacated last command becomes a no-op that skips the core.
u32 pop_command(u32 payload) {
  u32 popped = payload;
  for (unsigned i = 0; i < kCommands; ++i) {
    const bool last = i + 1 == kCommands;
    const u32 opcode = last ? 0 : payload >> kOpcodeBits[i + 1] & 3;
    const u32 skip = last || has(payload, kSkipBits[i + 1]);
    popped &= ~(3u << kOpcodeBits[i] | 1u << kSkipBits[i]);
    popped |= opcode << kOpcodeBits[i] | skip << kSkipBits[i];
  }
  return popped;
}

}  // namespace

bool Filter::passes(Wavelet wavelet) const {
  if (kind == FilterKind::None) return true;
  if (wavelet.control) return !filter_control || counter == max_counter;
  if (kind != FilterKind::Range) return counter <= max_counter;
  const u16 index = wavelet.payload >> 16;
  return min_index <= index && index <= max_index;
}

u32 Filter::run() const {
  if (kind == FilterKind::None || !count_data) return kUnlimited;
  const u32 until_wrap = (counter <= limit1 ? limit1 : 0xFFFF) - counter + 1;
  return counter <= max_counter ? std::min<u32>(until_wrap, max_counter - counter + 1) : until_wrap;
}

void Filter::count(u32 wavelets, bool control) {
  if (!wavelets || !(control ? count_control : count_data)) return;
  if (counter + wavelets != limit1 + 1u) {
    counter += wavelets;
    return;
  }
  counter = 0;
  if (kind == FilterKind::SparseCounter) {
    if (!limit2) kind = FilterKind::None;
    limit1 = std::exchange(limit2, 0);
  }
}

Route Switch::route() const {
  Route route = positions[0];
  for (unsigned i = 1; i <= position; ++i) {
    if (positions[i].rx) route.rx = positions[i].rx;
    if (positions[i].tx) route.tx = positions[i].tx;
  }
  return route;
}

bool Switch::advance() {
  const u8 before = position;
  if (position < 3 && positions[position + 1].valid()) {
    ++position;
  } else if (ring_mode) {
    position = 0;
  }
  return position != before;
}

void Router::set_swaps(bool horizontal, bool vertical) {
  swaps = (horizontal ? bit(kWest) | bit(kEast) : 0) | (vertical ? bit(kSouth) | bit(kNorth) : 0) |
          (horizontal && vertical ? bit(kRamp) : 0);
}

Command first_command(u32 payload) { return Command(payload >> kOpcodeBits[0] & 3); }

bool skips_core(u32 payload) { return has(payload, kSkipBits[0]); }

u32 obey(Router& router, u32 payload) {
  Switch& switches = router.switches;
  const Command command = first_command(payload);
  const bool advanced = command == Command::Advance && switches.advance();
  if (command == Command::Reset) switches.position = 0;
  if (command == Command::Teardown) router.teardown = true;
  router.route = switches.route();

  const PopMode mode = switches.pop_mode;
  const bool pops = mode == PopMode::Always || (mode != PopMode::Never && advanced) ||
                    (mode == PopMode::OnAdvanceOrNop && command == Command::Nop);
  return pops ? pop_command(payload) : payload;
}

}  // namespace photomask
