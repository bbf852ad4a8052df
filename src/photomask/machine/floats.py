"""The bits of each floating-point format, and rounding to it."""

from __future__ import annotations

import math
from typing import NamedTuple


class FloatFormat(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    bias: int

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def _infinity(self) -> int:
        return ((1 << self.exponent_bits) - 1) << self.mantissa_bits

    def encode(self, value: float) -> int:
        """The nearest value's bits, ties to even."""
        sign = (math.copysign(1.0, value) < 0) << self.bits - 1
        if math.isnan(value):
            return sign | self._infinity | 1 << self.mantissa_bits - 1
        if math.isinf(value) or value == 0:
            return sign | (self._infinity if value else 0)
        exponent = max(math.frexp(value)[1] - 1, 1 - self.bias)
        mantissa = round(math.ldexp(abs(value), self.mantissa_bits - exponent))
        # The leading one, and any carry from rounding, add into the exponent field.
        magnitude = ((exponent + self.bias - 1) << self.mantissa_bits) + mantissa
        return sign | min(magnitude, self._infinity)

    def decode(self, bits: int) -> float:
        sign, magnitude = divmod(bits, 1 << self.bits - 1)
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        if magnitude >= self._infinity:
            value = math.nan if mantissa else math.inf
        else:
            mantissa |= bool(exponent) << self.mantissa_bits
            value = math.ldexp(mantissa, max(exponent, 1) - self.bias - self.mantissa_bits)
        return -value if sign else value

    def round(self, value: float) -> float:
        return self.decode(self.encode(value))


FORMATS = {
    "f32": FloatFormat(8, 23, 127),
    "f16": FloatFormat(5, 10, 15),
    "bf16": FloatFormat(8, 7, 127),
    # The bias is not published; it follows from the reference's 6.0 = 0x5900.
    "cb16": FloatFormat(6, 9, 42),
}
