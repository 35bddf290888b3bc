"""The part of LangSmith's protocol that its SDKs use to trace and to evaluate."""
