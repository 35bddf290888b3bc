"""Judges: the interface, the wrappers that add caching and limits, and the built-in judges."""
