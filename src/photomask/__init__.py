"""Photomask compiles stencils for the Cerebras wafer, and simulates the wafer."""
