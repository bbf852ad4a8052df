"""The Python DSL: a function over fields is traced, and the trace becomes stencil IR."""
