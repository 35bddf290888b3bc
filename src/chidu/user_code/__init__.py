"""Load, call and fingerprint users' functions."""
