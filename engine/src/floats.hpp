// The PE's floating-point formats and modes, on the host's hardware.
#pragma once

#include <cmath>
#include <limits>

#include "basics.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#error "the engine needs x86-64 or arm64"
#endif

namespace photomask {

// A 16-bit float with IEEE rules: f16, bf16 or cb16. It keeps its subnormals.
struct HalfFormat {
  int mantissa_bits = 10;
  int bias = 15;

  u16 infinity() const { return 0x7FFF >> mantissa_bits << mantissa_bits; }

  double decode(u16 bits) const {
    const int exponent = (bits & 0x7FFF) >> mantissa_bits;
    const int fraction = bits & ((1 << mantissa_bits) - 1);
    double magnitude;
    if ((bits & infinity()) == infinity()) {
      magnitude = fraction ? std::numeric_limits<double>::quiet_NaN() : HUGE_VAL;
    } else {
      const int significand = exponent ? fraction | 1 << mantissa_bits : fraction;
      magnitude = significand * power_of_two(std::max(exponent, 1) - bias - mantissa_bits);
    }
    return bits & 0x8000 ? -magnitude : magnitude;
  }

  // Rounds to nearest even.
  u16 encode(double value) const {
    const u16 sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return infinity() | 1 << (mantissa_bits - 1);
    const double magnitude = std::min(std::fabs(value), 0x1p256);
    const int exponent = std::max(int(std::bit_cast<u64>(magnitude) >> 52) - 1023, 1 - bias);
    const double scaled = magnitude * power_of_two(mantissa_bits - exponent);
    const int significand = int(scaled + 0x1p52 - 0x1p52);
    // The significand's leading one, or its carry, adds itself to the exponent field.
    const int bits = ((exponent + bias - 1) << mantissa_bits) + significand;
    return sign | std::min<int>(bits, infinity());
  }

 private:
  static double power_of_two(int exponent) {
    return std::bit_cast<double>(u64(exponent + 1023) << 52);
  }
};

// Towards zero, saturated; NaN gives 0.
inline u64 to_integer(double value, unsigned width, bool is_signed) {
  if (std::isnan(value)) return 0;
  const unsigned magnitude_bits = width - is_signed;
  const u64 largest = magnitude_bits ? ~u64{0} >> (64 - magnitude_bits) : 0;
  const double bound = std::ldexp(1.0, magnitude_bits);
  if (value >= bound) return largest;
  if (!is_signed) return value <= 0 ? 0 : u64(value);
  return value <= -bound ? ~largest : u64(i64(value));
}

// Rounds to nearest and treats subnormals as the machine does, until the end of the scope.
class FloatMode {
 public:
  explicit FloatMode(bool flush_subnormals) : saved_(read()) {
    write(flush_subnormals ? kDefault | kFlush : kDefault);
  }
  ~FloatMode() { write(saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr u64 kDefault = 0x1F80, kFlush = 0x8040;
  static u64 read() { return _mm_getcsr(); }
  static void write(u64 mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr u64 kDefault = 0, kFlush = 1 << 24;
  static u64 read() {
    u64 mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(u64 mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif
  u64 saved_;
};

}  // namespace photomask
