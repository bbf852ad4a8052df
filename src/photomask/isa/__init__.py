"""PE instructions: the IR that compilers build, its encoding, and the image that is simulated."""

from photomask.isa.image import FabricImage, Program

__all__ = ["FabricImage", "Program"]
