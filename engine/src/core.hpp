// The main thread of a PE: what each instruction does.
#pragma once

#include "wafer.hpp"

namespace photomask {

enum class Pause { Ended, Waiting, OutOfFuel, Breakpoint };

// Runs the PE's task from where it is. Each instruction uses one unit of `fuel`, which is looked at
// only where control jumps. The task also pauses when the run's budget is spent.
Pause run_task(Wafer& wafer, Pe& pe, i64& fuel);
// It also waits before an instruction that must not run ahead of the clock.
Pause run_timed_task(Wafer& wafer, Pe& pe, i64& fuel);

}  // namespace photomask
