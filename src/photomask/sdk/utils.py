"""`cerebras.sdk.sdk_utils`: packing narrow data into the 32-bit words that memcpy moves."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photomask.errors import PhotomaskError
from photomask.sdk.tensors import host_view, whole_number

__all__ = ["calculate_cycles", "input_array_to_u32", "memcpy_view"]


def memcpy_view(arr: NDArray[Any], datatype: DTypeLike) -> NDArray[Any]:
    """A writable view of the low 8, 16 or 32 bits of each element."""
    size = np.dtype(datatype).itemsize
    if arr.itemsize != 4 or size not in (1, 2, 4):
        raise PhotomaskError(
            f"memcpy_view shows a 32-bit array as a type of 8, 16 or 32 bits, "
            f"not {arr.dtype} as {np.dtype(datatype)}"
        )
    return arr[..., np.newaxis].view(datatype)[..., 0]


def input_array_to_u32(
    arr: NDArray[Any] | None = None,
    sentinel: int | None = None,
    fast_dim_sz: int = 0,
    *,
    np_arr: NDArray[Any] | None = None,
) -> NDArray[np.uint32]:
    """Flat 32-bit words. With a sentinel, 16-bit data get their index in the high half.

    The reference calls the array `arr`, and the official examples `np_arr`.
    """
    given = np_arr if arr is None else arr
    if given is None:
        raise PhotomaskError("input_array_to_u32 needs an array")
    flat = np.ravel(given)
    if flat.itemsize == 4:
        return flat.view(np.uint32)
    if flat.itemsize != 2:
        raise PhotomaskError(f"input_array_to_u32 takes 16-bit or 32-bit data, not {flat.dtype}")
    words = flat.view(np.uint16).astype(np.uint32)
    if sentinel is not None:
        length = whole_number(fast_dim_sz, "fast_dim_sz", least=1)
        words |= (np.arange(flat.size) % length).astype(np.uint32) << 16
    return words


def calculate_cycles(timestamp_buf: NDArray[Any]) -> np.int64:
    """The time between two 48-bit timestamps packed into three words, the earlier first."""
    words = host_view(np.ravel(timestamp_buf), (3,))
    both = int.from_bytes(words.astype("<u4").tobytes(), "little")
    end, start = divmod(both, 1 << 48)
    return np.int64(end - start)
