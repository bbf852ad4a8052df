"""Host arrays as the vendor's API takes them: flat, 32 bits to an element, in one of two orders."""

from __future__ import annotations

import math
import operator
from enum import Enum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from photomask.errors import PhotomaskError


class MemcpyDataType(Enum):
    MEMCPY_32BIT = 0
    MEMCPY_16BIT = 1


class MemcpyOrder(Enum):
    ROW_MAJOR = 0
    COL_MAJOR = 1


def whole_number(value: Any, name: str, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise PhotomaskError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise PhotomaskError(f"{name} must be at least {least}, not {number}")
    return number


def element_type(data_type: MemcpyDataType, streaming: bool) -> type[np.unsignedinteger[Any]]:
    """What one element is on the PE. A stream always carries whole wavelets."""
    if not isinstance(data_type, MemcpyDataType):
        raise PhotomaskError(f"data_type must be a MemcpyDataType, not {data_type!r}")
    return np.uint16 if data_type is MemcpyDataType.MEMCPY_16BIT and not streaming else np.uint32


def host_view(
    array: Any,
    shape: tuple[int, ...],
    order: MemcpyOrder = MemcpyOrder.ROW_MAJOR,
    writable: bool = False,
) -> NDArray[np.uint32]:
    """The bits of the start of `array`, in `shape`, sharing its memory."""
    if not isinstance(order, MemcpyOrder):
        raise PhotomaskError(f"order must be a MemcpyOrder, not {order!r}")
    if not isinstance(array, np.ndarray):
        raise PhotomaskError(f"the host data must be a NumPy array, not {type(array).__name__}")
    if array.itemsize != 4 or array.dtype.kind not in "iuf" or not array.dtype.isnative:
        raise PhotomaskError(
            f"the host array must have native 32-bit numbers, not {array.dtype}",
            remedy="widen 16-bit data with sdk_utils.input_array_to_u32 or memcpy_view"
            if array.itemsize == 2
            else "convert it to np.float32, np.int32 or np.uint32",
        )
    if array.size < (count := math.prod(shape)):
        needs = " x ".join(map(str, shape)) + (f" = {count}" if len(shape) > 1 else "")
        raise PhotomaskError(f"the host array has {array.size} elements; the transfer has {needs}")
    if array.ndim > 1 and not array.flags.c_contiguous:
        raise PhotomaskError(
            "the host array has several axes and is not C-contiguous, so its order is ambiguous",
            remedy="pass a flat array, such as array.ravel()",
        )
    if writable and not array.flags.writeable:
        raise PhotomaskError("the host array that receives the data is read-only")
    letter: Literal["C", "F"] = "C" if order is MemcpyOrder.ROW_MAJOR else "F"
    return np.asarray(array).reshape(-1)[:count].view(np.uint32).reshape(shape, order=letter)
