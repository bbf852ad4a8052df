// A PE's configuration registers, by word address. docs/simulator.md lists them.
#pragma once

#include "wafer.hpp"

namespace photomask {

// `word` is blamed for a register that is not simulated.
u16 read_config(Wafer& wafer, Pe& pe, u64 address, u32 word);
void write_config(Wafer& wafer, Pe& pe, u64 address, u16 value, u32 word);

}  // namespace photomask
