"""The public functions: wiring only."""
