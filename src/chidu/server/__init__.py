"""The server that `chidu serve` runs, a thin HTTP layer over the store."""
