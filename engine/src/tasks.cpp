#include "tasks.hpp"

#include "transport.hpp"

namespace photomask {
namespace {

constexpr u64 kTaskSwitchCycles = 8;
constexpr u8 kLongestStreak = 4;

// Ids whose input queue starts with a wavelet for a task. Fills in the colour of each.
u64 arrivals(Wafer& wafer, const Pe& pe, std::array<u8, kTasks>& colors) {
  u64 ids = 0;
  for (unsigned color : Bits{pe.arrived}) {
    const Router& router = wafer.router(pe.index, color);
    const unsigned id = wafer.machine.queues_carry_colors ? router.queue : color;
    if (router.reader || id == kNone) continue;
    if (router.inbox->at(0).control || pe.program->data_tasks[id] != kNowhere) {
      ids |= bit(id);
      colors[id] = color;
    }
  }
  return ids;
}

u32 function_for_wavelet(Wafer& wafer, const Pe& pe, unsigned id, Wavelet wavelet) {
  const Program& program = *pe.program;
  if (!wavelet.control) return program.data_tasks[id];
  // All kinds of task share one table.
  const unsigned named = control_task(wavelet.payload);
  for (const auto* table : {&program.control_tasks, &program.local_tasks, &program.data_tasks}) {
    if ((*table)[named] != kNowhere) return (*table)[named];
  }
  if (named != kNoControlTask) {
    wafer.warn("unbound control task",
               {pe.index, kNowhere,
                text("a control wavelet on colour ", wavelet.color, " names task ", named,
                     ", which is not bound"),
                "bind it with @bind_control_task, or keep the wavelet from the core"});
  }
  return kNowhere;
}

// The teardown task runs one handler at a time, and stays activated while more are due.
u32 next_handler(Pe& pe) {
  u64& due = pe.extras().handlers_due;
  if (!due) return kNowhere;
  const u32 function = pe.program->handlers[std::countr_zero(due)];
  due &= due - 1;
  if (due) pe.activated |= bit(kTeardownTask);
  return function;
}

u32 function_for_activation(Pe& pe, unsigned id) {
  const Program& program = *pe.program;
  pe.activated &= ~bit(id);
  if (pe.extras_) {
    std::vector<u8>& late = pe.extras_->late_activations;
    if (const auto again = std::find(late.begin(), late.end(), id); again != late.end()) {
      late.erase(again);
      pe.activated |= bit(id);
    }
  }
  if (program.local_tasks[id] != kNowhere) return program.local_tasks[id];
  if (id == kTeardownTask) return next_handler(pe);
  fault(pe, kNowhere, text("task id ", id, " was activated, but no local task is bound to it"),
        "bind one with @bind_local_task");
}

// Any order among equals is legal. Events that are far apart on a wafer often coincide here, so
// what the last task set off goes first, as it would have there. Now and then they take turns
// instead, so that a task which activates itself starves no other.
unsigned choose_task(Wafer& wafer, Pe& pe, u64 ready) {
  if (ready & pe.urgent) ready &= pe.urgent;
  if (wafer.shuffle) return next_bit(ready, wafer.shuffle->below(kTasks));
  const u64 fresh = ready & ~pe.passed_over;
  const bool jumps_queue = fresh && fresh != ready && pe.streak < kLongestStreak;
  pe.streak = jumps_queue ? pe.streak + 1 : 0;
  const u64 waiting = ready & pe.passed_over;
  pe.last_task = next_bit(jumps_queue || !waiting ? fresh : waiting, pe.last_task + 1);
  pe.passed_over = ready & ~bit(pe.last_task);
  return pe.last_task;
}

void start_launch(Wafer& wafer, Pe& pe) {
  const Launch& launch = *std::exchange(pe.launch, nullptr);
  Context& context =
      enter_function(wafer, pe, launch.functions[pe.program - wafer.programs.data()]);
  std::copy(launch.arguments.begin(), launch.arguments.end(), &context.registers[kFirstArgument]);
  pe.spin = 0;
}

}  // namespace

Context& enter_function(Wafer& wafer, Pe& pe, u32 function) {
  Context& context = *(pe.context = wafer.contexts.acquire());
  context.function = function;
  context.pc = pe.program->entries[function];
  context.registers[kStackPointer] = pe.program->stack_end;
  context.awaited_thread = kNone;
  context.past_breakpoint = false;
  context.staging.options.given = 0;
  pe.clock += kTaskSwitchCycles;
  return context;
}

bool start_next_task(Wafer& wafer, Pe& pe) {
  if (pe.launch) {
    start_launch(wafer, pe);
    return true;
  }
  while (true) {
    std::array<u8, kTasks> colors;
    const u64 arrived = pe.arrived ? arrivals(wafer, pe, colors) : 0;
    const u64 ready = (pe.activated | arrived) & ~pe.blocked;
    if (!ready) return false;
    const unsigned id = choose_task(wafer, pe, ready);

    const Wavelet wavelet = has(arrived, id) ? take_arrival(wafer, pe, colors[id]) : Wavelet{};
    const u32 function = has(arrived, id) ? function_for_wavelet(wafer, pe, id, wavelet)
                                          : function_for_activation(pe, id);
    if (function == kNowhere) continue;
    enter_function(wafer, pe, function).registers[kFirstArgument] = wavelet.payload;
    return true;
  }
}

}  // namespace photomask
