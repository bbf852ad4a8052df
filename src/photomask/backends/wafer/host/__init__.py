"""The host script, and the two ways in which we run it."""
