// How wavelets move. Every queue is finite, yet wavelets travel in bursts: a source first plans
// the tree of stages ahead of it, to learn how many wavelets each can pass on and how many it can
// hold, then delivers that many in one go. Whatever makes room wakes the stages behind it.
#pragma once

#include "wafer.hpp"

namespace photomask {

inline u32 per_wavelet(const Operand& operand) { return operand.flags & flag::kPacked ? 2 : 1; }
inline u32 wavelets_for(const Operand& operand, u32 elements) {
  return operand.flags & flag::kPacked ? (elements + 1) / 2 : elements;
}

// An operation with `.on_control` stops at a control wavelet. Any other takes it as data.
inline u32 usable_wavelets(const Operation& operation, const Buffer* inbox) {
  return inbox && operation.ends_on_control ? inbox->plain_run() : held(inbox);
}

// Ends an operation with `.on_control` if a control wavelet is next. The wavelet stays in its
// queue, to start its control task or to be read off.
bool ended_by_control(Wafer& wafer, Pe& pe, Operation& operation);
// Computes `count` elements from what is in the input queues.
const u8* compute_queued(Wafer& wafer, Pe& pe, Operation& operation, u32 count);
// The wavelet that carries one result, which may be the operation's last.
Wavelet outgoing(const Operand& output, u32 payload, bool last);

void check_collision(Wafer& wafer, Pe& pe, unsigned color, unsigned side);
void check_circling(Wafer& wafer, const Pe& pe, unsigned color);
void warn_of_no_exit(Wafer& wafer, const Pe& pe, unsigned color);

// In timed mode only the clock moves wavelets, and begin_transfer() and drain() do nothing.

// Moves what it can for an operation that has just started.
void begin_transfer(Wafer& wafer, Pe& pe, Operation& operation);

// Does one piece of the wafer's work, or all of it that the budget allows.
void do_work(Wafer& wafer);
void drain(Wafer& wafer);

// Lets the sends that were waiting for a receiver fill the queues ahead of them.
void release_deferred(Wafer& wafer);

// Takes the wavelet at the front of a colour's input queue, for a task.
Wavelet take_arrival(Wafer& wafer, Pe& pe, unsigned color);

void bind_input(Wafer& wafer, Pe& pe, unsigned queue, unsigned color);
u32 input_depth(const Wafer& wafer, const Router& router);

// Call after changing a router's route, switch, filter or teardown state.
void reroute(Wafer& wafer, Pe& pe, unsigned color);

// Activates the teardown task for each queue that is being flushed and is now empty.
void check_flushes(Wafer& wafer, Pe& pe);

}  // namespace photomask
