"""Generate a first evaluation set from documents, with an LLM."""
