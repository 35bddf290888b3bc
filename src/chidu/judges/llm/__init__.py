"""An LLM as judge: prompts in, checked findings out, whatever the endpoint's faults and quirks."""
