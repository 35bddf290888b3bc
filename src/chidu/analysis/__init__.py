"""Summarise, diagnose, compare and gate runs."""
