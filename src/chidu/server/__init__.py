"""`chidu serve`: a thin front on the store."""
