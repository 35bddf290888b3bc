"""What LangSmith's SDKs keep in the store beyond chidu's own datasets and traces."""
