"""Pictures of timed runs: one self-contained page, and a trace for Perfetto."""

from photomask.pictures.page import write_pictures

__all__ = ["write_pictures"]
