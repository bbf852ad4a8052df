"""`SdkLayout`: a program laid out from Python, compiled by writing the `layout.csl` it means."""

from photomask.sdk.layout.elements import (
    FP16TYPE,
    Color,
    Edge,
    EdgeRouteInfo,
    IntRectangle,
    IntVector,
    Route,
    RoutingPosition,
    get_edge_routing,
)
from photomask.sdk.layout.program import SdkLayout
from photomask.sdk.layout.region import CodeRegion, PortHandle

__all__ = [
    "FP16TYPE",
    "CodeRegion",
    "Color",
    "Edge",
    "EdgeRouteInfo",
    "IntRectangle",
    "IntVector",
    "PortHandle",
    "Route",
    "RoutingPosition",
    "SdkLayout",
    "get_edge_routing",
]
