// The arithmetic of vector operations, over plain strided memory.
#pragma once

#include <string_view>

#include "floats.hpp"

namespace photomask {

struct Span {
  u8* data;
  i32 stride;  // In bytes.
};

struct Arithmetic {
  const HalfFormat& half;
  bool& carry;
};

// spans[0] is the destination. The result is always that of going element by element, in order.
using Kernel = void (*)(const Span* spans, u32 count, Arithmetic arithmetic);

enum class Effect : u8 { Computes, Moves, Negates };

struct VectorOperation {
  std::string name;
  Kernel kernel = nullptr;  // Null for an operation that is not simulated.
  u8 operands = 0;          // The destination included.
  std::array<u8, 4> sizes{};
  Effect effect = Effect::Computes;
  u8 simd_width = 1;  // In timed mode.
  u8 flops = 0;       // Likewise, for each element.
};

// With `portable`, it uses no instruction beyond the processor family's baseline.
VectorOperation find_vector_operation(std::string_view name, bool fused, bool portable);

}  // namespace photomask
