#include "operand.hpp"

namespace photomask {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void left_variable(const Pe& pe, const Operand& operand,
                                                          i64 address, u32 word) {
  const Variable& variable = pe.program->variables[operand.variable];
  fault(pe, word,
        text("a DSD leaves ", variable.name, ": it reaches element ",
             (address - variable.start) / operand.size, " of ",
             (variable.end - variable.start) / operand.size),
        "check its offset, stride and extent, and the length of the other operands");
}

void check_channel(const Wafer& wafer, const Pe& pe, u16 color, u16 queue, bool input, u32 word) {
  const Machine& machine = wafer.machine;
  const char* direction = input ? "input" : "output";
  if (queue != kUnset && queue >= (input ? machine.input_depths : machine.output_depths).size()) {
    fault(pe, word, text("there is no ", direction, " queue ", queue));
  }
  if (color != kUnset && color >= machine.colors)
    fault(pe, word, text("there is no colour ", color));
  if (color == kUnset &&
      (queue == kUnset || (input ? pe.input_colors : pe.output_colors)[queue] == kNone)) {
    fault(pe, word, text("this operation's ", direction, " queue is not bound to a colour"),
          "bind it with @initialize_queue");
  }
}

void open_input(Wafer& wafer, Pe& pe, Operand& operand, u16 color, u16 queue, u32 word) {
  check_channel(wafer, pe, color, queue, true, word);
  operand.color = color == kUnset ? pe.input_colors[queue] : color;
  operand.queue = queue == kUnset ? wafer.router(pe.index, color).queue : queue;
}

// An old-style descriptor with no queue takes the one bound to its colour, or else queue 0.
void open_output(Wafer& wafer, Pe& pe, Operand& operand, u16 color, u16 queue, u32 word) {
  check_channel(wafer, pe, color, queue, false, word);
  if (queue == kUnset) {
    const auto bound = std::find(pe.output_colors.begin(), pe.output_colors.end(), color);
    queue = bound == pe.output_colors.end() ? 0 : bound - pe.output_colors.begin();
  }
  const bool queue_decides = wafer.machine.queues_carry_colors && pe.output_colors[queue] != kNone;
  operand.color = color == kUnset || queue_decides ? pe.output_colors[queue] : color;
  operand.queue = queue;
}

}  // namespace

void left_memory(const Pe& pe, u64 address, u64 size, u32 word) {
  fault(pe, word,
        text("this access of ", size, " bytes at address ", i64(address),
             " is outside the program's ", pe.program->memory.size(), " bytes of data"),
        "check the index or the pointer");
}

u32 length_of(Pe& pe, const Descriptor& descriptor, bool is_destination) {
  const auto& words = descriptor.words;
  switch (descriptor.kind()) {
    case Kind::Scalar:
    case Kind::Pointer:
      return 0;
    case Kind::Memory4D: {
      u64 product = 1;
      for (unsigned loop = 0; loop < 4; ++loop) product *= words[field::kExtents + loop];
      return std::min<u64>(product, kUnlimited - 1);
    }
    case Kind::Fifo: {
      if (words[field::kFifo] >= pe.program->fifos.size()) return 0;
      const FifoState& fifo = pe.extras().fifos[words[field::kFifo]];
      return is_destination ? fifo.write_length : fifo.read_length;
    }
    default:
      return words[field::kLength];
  }
}

void open_operand(Wafer& wafer, Pe& pe, Operand& operand, const Descriptor& descriptor, u8 size,
                  u16 index, u32 word) {
  const auto& words = descriptor.words;
  operand.kind = descriptor.kind();
  operand.flags = words[field::kFlags];
  operand.size = size;
  operand.saves_to = kNone;
  auto place = [&] {
    operand.address = words[field::kAddress];
    if (operand.flags & flag::kIndexOffset) operand.address = u16(operand.address + 2 * index);
    operand.variable = pe.program->variable_at(words[field::kAnchor]);
  };
  switch (operand.kind) {
    case Kind::Memory:
      place();
      operand.stride = i16(words[field::kStride]) * size;
      return;
    case Kind::Memory4D:
      place();
      for (unsigned loop = 0; loop < 4; ++loop) {
        operand.extents[loop] = std::max<u16>(words[field::kExtents + loop], 1);
        operand.steps[loop] = i16(words[field::kSteps + loop]);
      }
      operand.counters = {};
      operand.stride = operand.steps[0] * size;
      return;
    case Kind::Circular: {
      place();
      const u16 wraparound = std::max<u16>(words[field::kWraparound], 1);
      const i16 back = 1 - wraparound;
      operand.kind = Kind::Memory4D;
      operand.extents = {wraparound, 0xFFFF, 1, 1};
      operand.steps = {1, back, back, back};
      operand.counters = {u16(u16(operand.address - words[field::kAnchor]) / size % wraparound)};
      operand.stride = size;
      return;
    }
    case Kind::Pointer:
      operand.kind = Kind::Memory;
      operand.flags = 0;
      operand.address = u16(descriptor.scalar);
      operand.variable = pe.program->variable_at(operand.address);
      operand.stride = 0;
      return;
    case Kind::Scalar:
      operand.flags = 0;
      operand.address = i32(descriptor.scalar);
      return;
    case Kind::FabricIn:
    case Kind::FabricOut:
      if (size != 2) operand.flags &= ~flag::kPacked;
      (operand.kind == Kind::FabricIn ? open_input : open_output)(
          wafer, pe, operand, words[field::kColor], words[field::kQueue], word);
      return;
    case Kind::Fifo:
      operand.variable = words[field::kFifo];
      if (operand.variable < pe.program->fifos.size()) return;
      [[fallthrough]];
    default:
      fault(pe, word, "an operand of this operation was never given a value",
            "set the DSD with @get_dsd, or load the DSR with @load_to_dsr, before using it");
  }
}

Span next_run(const Pe& pe, Operand& operand, u32 count, u32 word) {
  const Variable& variable = pe.program->variables[operand.variable];
  const i64 first = operand.address, last = first + i64{operand.stride} * (count - 1);
  if (std::min(first, last) < variable.start)
    left_variable(pe, operand, std::min(first, last), word);
  if (std::max(first, last) + operand.size > variable.end) {
    left_variable(pe, operand, std::max(first, last), word);
  }
  if (operand.kind == Kind::Memory) {
    operand.address = last + operand.stride;
  } else {
    skip(operand, count);
  }
  return {pe.memory + first, operand.stride};
}

[[gnu::noinline]] void skip(Operand& operand, u32 count) {
  // Unsigned, so that a wild descriptor wraps round and is caught when it is next used.
  auto move = [&](u32 elements, i32 bytes) {
    operand.address = i32(operand.address + elements * bytes);
  };
  if (operand.kind != Kind::Memory4D) return move(count, operand.stride);
  while (count >= run_length(operand)) {
    const u32 run = run_length(operand);
    count -= run;
    move(run - 1, operand.stride);
    // The next loop that has not run out takes a step. Past the end, the outermost one goes on.
    unsigned stepping = 0;
    operand.counters[0] = 0;
    for (unsigned loop = 1; loop < 4; ++loop) {
      if (operand.extents[loop] > 1) stepping = loop;
      if (++operand.counters[loop] < operand.extents[loop]) break;
      operand.counters[loop] = 0;
    }
    move(1, operand.steps[stepping] * operand.size);
  }
  operand.counters[0] += count;
  move(count, operand.stride);
}

}  // namespace photomask
