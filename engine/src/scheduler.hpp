// The step loop: which PE or piece of fabric goes next. No result of a sound program depends on it.
#pragma once

#include "wafer.hpp"

namespace photomask {

enum class Status { Quiet, Busy, Breakpoint };

// Runs each PE's set-up function.
void set_up(Wafer& wafer);

// Runs for about `budget` instructions, or less if nothing more can happen.
Status run(Wafer& wafer, i64 budget);

}  // namespace photomask
