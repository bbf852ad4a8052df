"""Back ends: each turns a checked stencil module into something that runs."""
