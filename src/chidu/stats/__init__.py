"""Intervals and tests that hold up on a few dozen cases. No I/O."""
