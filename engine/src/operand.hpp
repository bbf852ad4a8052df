// Descriptors as operands: how they are checked, and how they walk through memory.
#pragma once

#include "wafer.hpp"

namespace photomask {

// How many elements a descriptor has; 0 for a scalar or a pointer.
u32 length_of(Pe& pe, const Descriptor& descriptor, bool is_destination);

// `index` is the operation's `.index`, and `word` is blamed for a descriptor that is not valid.
void open_operand(Wafer& wafer, Pe& pe, Operand& operand, const Descriptor& descriptor, u8 size,
                  u16 index, u32 word);

inline bool in_memory(const Operand& operand) {
  return operand.kind == Kind::Memory || operand.kind == Kind::Memory4D;
}

// How many more elements lie at one stride.
inline u32 run_length(const Operand& operand) {
  return operand.kind == Kind::Memory4D ? operand.extents[0] - operand.counters[0] : kUnlimited;
}

// The next `count` elements, at most run_length(): checks that they stay in their variable.
Span next_run(const Pe& pe, Operand& operand, u32 count, u32 word);

// Moves on by `count` elements without touching them.
void skip(Operand& operand, u32 count);

[[noreturn, gnu::cold]] void left_memory(const Pe& pe, u64 address, u64 size, u32 word);

// Bytes of a PE's memory for a scalar access, or a fault.
inline u8* memory_at(const Pe& pe, u64 address, u64 size, u32 word) {
  const u64 available = pe.program->memory.size();
  if (address > available || size > available - address) left_memory(pe, address, size, word);
  return pe.memory + address;
}

}  // namespace photomask
