"""The meaning of CSL, as one partial evaluator.

Evaluating a node folds what is known and emits PE instructions for the rest. Compile-time code is
the same evaluator with nowhere to emit, so both stages share every rule. Importing this package
registers the rules.
"""

from photomask.csl.semantics import calls, control, declarations, expressions, loops, operators

__all__ = ["calls", "control", "declarations", "expressions", "loops", "operators"]
