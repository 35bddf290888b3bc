"""Read and write evaluation sets."""
