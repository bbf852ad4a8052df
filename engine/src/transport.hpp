// How wavelets move. Every queue is finite, yet wavelets travel in bursts: a source first plans
// the tree of stages ahead of it, to learn how many wavelets each can pass on and how many it can
// hold, then delivers that many in one go. Whatever makes room wakes the stages behind it.
#pragma once

#include "wafer.hpp"

namespace photomask {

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
