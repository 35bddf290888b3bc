"""Plan and run an evaluation."""
