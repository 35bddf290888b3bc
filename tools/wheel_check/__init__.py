"""The parts of check_wheel.py."""
