"""Metrics: arithmetic over a trial and the judge's verdicts. Each module here registers its own."""
