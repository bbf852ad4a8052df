// One cycle of a core: its main thread, then the operations that share its datapath.
#include "banks.hpp"
#include "compute.hpp"
#include "core.hpp"
#include "operand.hpp"
#include "operation.hpp"
#include "tasks.hpp"
#include "transport.hpp"

namespace photomask {
namespace {

// Instructions that the main thread may run ahead of the clock.
constexpr i64 kRunAhead = 1 << 12;

void count_work(Activity& activity, const Operation& operation, u32 elements, u64 cycles) {
  (operation.sends || operation.fabric_inputs ? activity.moving : activity.computing) += cycles;
  activity.flops += u64{elements} * operation.type->flops;
  for (unsigned slot = 0; slot < operation.type->operands; ++slot) {
    const Operand& operand = operation.operands[slot];
    if (in_memory(operand)) activity.memory_bytes += u64{elements} * operand.size;
  }
}

class CoreTurn {
 public:
  CoreTurn(Wafer& wafer, Pe& pe)
      : wafer_(wafer),
        pe_(pe),
        timing_(*wafer.timing),
        costs_(timing_.costs),
        core_(timing_.cores[pe.index]),
        activity_(timing_.activity[pe.index]),
        now_(timing_.now) {}

  u64 run() {
    const u64 idle_from = std::max({core_.waiting_since, core_.busy_until, core_.datapath_free});
    if (idle_from < now_) activity_.stalled += now_ - idle_from;

    while (core_.resume <= now_ && (pe_.context ? run_instructions() : start_task())) {
      if (wafer_.stopped) return now_;
    }
    if (awake_threads()) costs_.shared_datapath ? run_one_thread() : run_every_thread();
    if (core_.resume > now_) look_again(core_.resume);
    core_.waiting_since = pe_.live_threads ? now_ : kNever;
    return next_;
  }

 private:
  void look_again(u64 cycle) { next_ = std::min(next_, cycle); }

  void mark(u32 thread, u32 what, u64 cycle) {
    if (!core_.marks_left) return;
    --core_.marks_left;
    timing_.marks.emplace_back(pe_.index, thread, what, cycle);
  }

  u64 take_owed_cycles() {
    return std::exchange(core_.owed, core_.owed % kTicksPerCycle) / kTicksPerCycle;
  }

  // --- The main thread

  // The datapath is free for microthreads while a task is switched in.
  bool start_task() {
    if (pe_.launch && core_.launch_arrives <= now_) {
      start_launch(wafer_, pe_);
      core_.launch_started = now_;
    } else {
      if (pe_.launch) look_again(core_.launch_arrives);
      if (!start_ready_task(wafer_, pe_, colors_for_tasks())) return false;
    }
    mark(kMainThread, pe_.context->function, now_);
    core_.owed += costs_.task_switch_ticks;
    core_.resume = now_ + take_owed_cycles();
    return true;
  }

  u32 colors_for_tasks() {
    u32 colors = 0;
    for (unsigned color : Bits{pe_.arrived}) {
      const Router& router = wafer_.routers[color][pe_.index];
      if (router.reader) continue;
      if (landed(router.inbox, now_)) {
        colors |= bit(color);
      } else {
        look_again(next_landing(router.inbox, now_));
      }
    }
    return colors;
  }

  bool run_instructions() {
    if (task_waits(pe_)) return false;
    check_spin(wafer_, pe_);
    const u64 threads_before = pe_.live_threads;
    const bool commanded = pe_.commanded;
    const i64 budget = wafer_.budget;
    i64 fuel = kRunAhead;
    pe_.clock = now_;
    const Pause pause = run_timed_task(wafer_, pe_, fuel);
    wafer_.budget -= kRunAhead - fuel;
    pe_.spin += budget - wafer_.budget;
    if (commanded && !pe_.commanded) activity_.launched += now_ - core_.launch_started;
    for (unsigned thread : Bits{pe_.live_threads & ~threads_before & ~bit(kMainThread)}) {
      mark(thread, pe_.threads[thread]->word, now_);
    }
    if (pause == Pause::Ended) end_task(wafer_, pe_);
    if (pause == Pause::Breakpoint) {
      wafer_.stopped = &pe_;
      core_.paid = true;
      return true;
    }
    // Time must pass even in a loop whose instructions have been made free.
    if (const u64 cycles = std::max<u64>(take_owed_cycles(), fuel <= 0)) {
      core_.resume = core_.busy_until = std::max(now_, core_.datapath_free) + cycles;
      activity_.busy += cycles;
    }
    if (pause == Pause::Ended) mark(kMainThread, kNowhere, std::max(now_, core_.resume));
    return true;
  }

  // --- Operations in progress

  u64 awake_threads() const { return pe_.live_threads & ~core_.asleep; }

  // The router wakes it.
  void sleep(const Operation& operation) { core_.asleep |= bit(operation.thread); }

  // The threads take turns, and so does the main thread while it has instructions to pay for.
  void run_one_thread() {
    if (core_.datapath_free > now_) return look_again(core_.datapath_free);
    for (u64 untried = awake_threads(); untried;) {
      const unsigned thread = next_bit(untried, core_.last_thread + 1);
      untried &= ~bit(thread);
      const u32 count = ready_elements(*pe_.threads[thread]);
      if (!count) continue;
      const bool contested = now_ < core_.busy_until;
      if (contested && core_.datapath_free == now_ && thread <= core_.last_thread &&
          core_.last_thread != kMainThread) {
        core_.last_thread = kMainThread;
        return look_again(core_.datapath_free = now_ + 1);
      }
      const u64 cycles = step(*pe_.threads[thread], count);
      core_.last_thread = thread;
      core_.datapath_free = now_ + cycles;
      if (contested) core_.resume = core_.busy_until += cycles;
      return;
    }
  }

  void run_every_thread() {
    for (unsigned thread : Bits{awake_threads()}) {
      if (const u32 count = ready_elements(*pe_.threads[thread])) step(*pe_.threads[thread], count);
    }
  }

  // How many elements it can compute in this cycle. It may end instead.
  u32 ready_elements(Operation& operation) {
    const u8 thread = operation.thread;
    if (has(pe_.blocked_threads, thread)) return 0;
    if (core_.thread_free[thread] > now_) {
      look_again(core_.thread_free[thread]);
      return 0;
    }
    if (ends_early(operation)) {
      resume_after(thread, 1);
      return 0;
    }
    const u32 count = std::min(step_size(operation), operation.remaining);
    for (unsigned slot : Bits{operation.fabric_inputs}) {
      const Operand& input = operation.operands[slot];
      const Buffer* inbox = wafer_.routers[input.color][pe_.index].inbox;
      if (std::min(landed(inbox, now_), usable_wavelets(operation, inbox)) <
          wavelets_for(input, count)) {
        const u64 landing = next_landing(inbox, now_);
        landing == kNever ? sleep(operation) : look_again(landing);
        return 0;
      }
    }
    const Operand& output = operation.operands[0];
    if (operation.sends && held(pe_.outputs[output.queue]) + wavelets_for(output, count) >
                               wafer_.machine.output_depths[output.queue]) {
      sleep(operation);
      return 0;
    }
    if (!operation.fifos) return count;
    const u32 possible = std::min(count, capacity(pe_, operation));
    return possible < count && (operation.sends || operation.fabric_inputs) ? 0 : possible;
  }

  bool ends_early(Operation& operation) {
    if (!operation.remaining) {
      finish(wafer_, pe_, operation, operation.on_end);
      return true;
    }
    if (operation.ends_on_control) {
      for (unsigned slot : Bits{operation.fabric_inputs}) {
        const Buffer* inbox = wafer_.routers[operation.operands[slot].color][pe_.index].inbox;
        if (landed(inbox, now_) && ended_by_control(wafer_, pe_, operation)) return true;
      }
    }
    return operation.fifos && handle_fifo_stall(wafer_, pe_, operation);
  }

  // One wavelet's worth on the fabric, and otherwise one SIMD group.
  static u32 step_size(const Operation& operation) {
    const u64 on_fabric = operation.fabric_inputs | u8{operation.sends};
    u32 count = on_fabric ? 1 : operation.type->simd_width;
    for (unsigned slot : Bits{on_fabric}) {
      count = std::max(count, per_wavelet(operation.operands[slot]));
    }
    for (unsigned slot = 0; !on_fabric && slot < operation.type->operands; ++slot) {
      count = std::min(count, run_length(operation.operands[slot]));
    }
    return count;
  }

  // Returns the cycles that it takes.
  u64 step(Operation& operation, u32 count) {
    const u8 thread = operation.thread;
    u64 cycles = cycles_for(costs_, operation, count);
    const u8* results = compute_queued(wafer_, pe_, operation, count);
    if (operation.sends) {
      const Operand& output = operation.operands[0];
      const u32 wavelets = wavelets_for(output, count);
      for (u32 i = 0; i < wavelets; ++i) {
        const bool last = !operation.remaining && i + 1 == wavelets;
        push_timed(wafer_, pe_.outputs[output.queue],
                   outgoing(output, load<u32>(results + 4 * i), last),
                   now_ + i + timing_.queue_latency);
      }
      TimedRouter& router = timing_.routers[pe_.index];
      if (!has(router.queued, output.queue)) {
        router.queued |= bit(output.queue);
        timing_.wake_router(pe_.index, now_ + timing_.queue_latency);
      }
      cycles = std::max<u64>(cycles, wavelets);
    }
    activity_.busy += cycles;
    count_work(activity_, operation, count, cycles);
    timing_.ticks_spent[program_index(wafer_, pe_)][operation.word] += cycles * kTicksPerCycle;
    look_again(core_.thread_free[thread] = now_ + cycles);
    if (!operation.remaining) {
      finish(wafer_, pe_, operation, operation.on_end);
      resume_after(thread, cycles);
    }
    return cycles;
  }

  // A thread's operation ends in `cycles`, which a task or an idle core may be waiting for.
  void resume_after(u8 thread, u64 cycles) {
    if (thread != kMainThread) mark(thread, kNowhere, now_ + cycles);
    if (thread == kMainThread) {
      core_.resume = now_ + cycles;
    } else if (!pe_.context && core_.resume <= now_ && pe_.activated & ~pe_.blocked) {
      core_.resume = now_ + cycles + costs_.wake_up;
    }
  }

  Wafer& wafer_;
  Pe& pe_;
  Timing& timing_;
  const Costs& costs_;
  TimedCore& core_;
  Activity& activity_;
  const u64 now_;
  u64 next_ = kNever;
};

}  // namespace

u64 run_core(Wafer& wafer, Pe& pe) { return CoreTurn(wafer, pe).run(); }

void charge_operation(Wafer& wafer, Pe& pe, const Operation& operation) {
  Timing& timing = *wafer.timing;
  const u64 ticks = kTicksPerCycle * cycles_for(timing.costs, operation, operation.length);
  timing.cores[pe.index].owed += ticks;
  count_work(timing.activity[pe.index], operation, operation.length, ticks / kTicksPerCycle);
  timing.ticks_spent[program_index(wafer, pe)][operation.word] += ticks;
}

}  // namespace photomask
