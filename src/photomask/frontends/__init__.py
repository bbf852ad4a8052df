"""Front ends: each turns a user's program into a checked stencil module."""
