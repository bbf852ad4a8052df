// How long memory takes to serve a vector operation.
#pragma once

#include "timing.hpp"

namespace photomask {

// Cycles for the operation's next `count` elements. It takes a SIMD group at a time, never across
// the end of an inner loop, and a group takes as many cycles as its busiest bank has accesses.
u64 cycles_for(const Costs& costs, const Operation& operation, u32 count);

}  // namespace photomask
