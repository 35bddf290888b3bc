"""A real, small RAG bot over a made-up company's handbook, with model-written questions."""
