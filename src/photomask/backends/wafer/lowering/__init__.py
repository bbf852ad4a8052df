"""The passes from a checked stencil module down to a state machine for one PE."""
