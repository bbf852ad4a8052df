"""Between front ends and back ends: pick the target, run, check and report."""
