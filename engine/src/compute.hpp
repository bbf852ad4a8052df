// The elements of a vector operation: from its operands, through a kernel, to its destination.
#pragma once

#include "wafer.hpp"

namespace photomask {

// Most operations have only scalars and one-dimensional memory that is in bounds and unclaimed.
// This runs those without the bookkeeping that the rest need, and returns false for the rest.
bool run_usual(Wafer& wafer, Pe& pe, const VectorOperation& type, Staging& staging);

// `spans` already holds every operand that is not in memory.
void run_kernel(Wafer& wafer, Pe& pe, Operation& operation, u32 count, std::array<Span, 4>& spans);

// How many elements the FIFO in that slot can give or take.
u32 fifo_capacity(Pe& pe, const Operation& operation, unsigned slot);

// How many more elements it can compute, if the fabric keeps up.
u32 capacity(Pe& pe, const Operation& operation);

// Computes `count` elements, at most capacity(). `inputs` holds wavelets for each fabric source,
// by slot. Returns the wavelets to send, which are in `scratch` or in the PE's memory.
const u8* compute(Wafer& wafer, Pe& pe, Operation& operation, u32 count,
                  const std::array<const u8*, 4>& inputs, u32* scratch);

}  // namespace photomask
