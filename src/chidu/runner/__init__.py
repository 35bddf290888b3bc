"""Running an experiment: filling in its missing trials and scores."""
