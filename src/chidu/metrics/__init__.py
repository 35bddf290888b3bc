"""Metrics: arithmetic over a trial and the judge's findings."""
