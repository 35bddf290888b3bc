"""The public surface as facts. Each has a name, and a detail that may be empty."""

from collections.abc import Iterator

Facts = Iterator[tuple[str, str]]
REQUIRED = "required"
"""Ends the detail of a parameter, flag or field that a caller must give."""
