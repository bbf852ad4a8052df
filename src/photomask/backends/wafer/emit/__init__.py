"""From the state machine to the `csl` dialect, and from there to a folder of text."""
