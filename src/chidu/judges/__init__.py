"""Judges: they answer the three inquiries with findings."""
