"""Sending traces on, and scoring them as they arrive."""
