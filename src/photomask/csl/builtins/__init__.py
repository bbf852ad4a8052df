"""The `@builtins`, by family. Importing this package registers them."""

from photomask.csl.builtins import (
    descriptors,
    exports,
    general,
    layout,
    queues,
    registers,
    routing,
    system,
    tasks,
    vector,
)

__all__ = [
    "descriptors",
    "exports",
    "general",
    "layout",
    "queues",
    "registers",
    "routing",
    "system",
    "tasks",
    "vector",
]
