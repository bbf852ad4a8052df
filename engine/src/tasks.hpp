// Which task a PE's main thread runs next.
#pragma once

#include "wafer.hpp"

namespace photomask {

// Gives the PE a context at the start of a function.
Context& enter_function(Wafer& wafer, Pe& pe, u32 function);

// Starts a task that is activated and not blocked, if there is one.
// Only wavelets of the given colours may start one.
bool start_ready_task(Wafer& wafer, Pe& pe, u32 colors);
void start_launch(Wafer& wafer, Pe& pe);

inline bool start_next_task(Wafer& wafer, Pe& pe) {
  if (!pe.launch) return start_ready_task(wafer, pe, ~u32{0});
  start_launch(wafer, pe);
  return true;
}

inline void end_task(Wafer& wafer, Pe& pe) {
  wafer.contexts.release(std::exchange(pe.context, nullptr));
}

// Whether the task that has started waits for an operation.
inline bool task_waits(Pe& pe) {
  if (pe.threads[kMainThread]) return true;
  u8& awaited = pe.context->awaited_thread;
  if (awaited != kNone && pe.threads[awaited]) return true;
  awaited = kNone;
  return false;
}

inline void check_spin(const Wafer& wafer, const Pe& pe) {
  if (pe.spin <= wafer.settings.spin_limit) return;
  fault(pe, pe.program->code[pe.context->pc].word,
        text("this PE has run ", wafer.settings.spin_limit,
             " instructions without sending or receiving a wavelet, and may never stop"),
        "if it is meant to, raise the limit with PHOTOMASK_SPIN_LIMIT");
}

}  // namespace photomask
