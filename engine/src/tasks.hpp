// Which task a PE's main thread runs next.
#pragma once

#include "wafer.hpp"

namespace photomask {

// Gives the PE a context at the start of a function.
Context& enter_function(Wafer& wafer, Pe& pe, u32 function);

// Starts a task that is activated and not blocked, if there is one.
bool start_next_task(Wafer& wafer, Pe& pe);

}  // namespace photomask
