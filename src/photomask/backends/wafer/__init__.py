"""The wafer back end: from a checked stencil module to CSL text, and running that text."""

from photomask.backends.wafer.executable import compile_module
from photomask.backends.wafer.ladder import DIALECTS, PASSES

__all__ = ["DIALECTS", "PASSES", "compile_module"]
