"""The names that users write in their tests."""

MARKER = "chidu"
CASE = "case"
"""The argument in which a marked test gets its case."""
