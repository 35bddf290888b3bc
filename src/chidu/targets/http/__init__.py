"""Calling an app behind HTTP."""
