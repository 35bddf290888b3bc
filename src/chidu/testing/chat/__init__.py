"""Standard tests for LangChain chat models."""
