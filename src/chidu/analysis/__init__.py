"""What an experiment's rows add up to."""
