"""The parts of stand_in_judge.py."""
