"""An LLM as judge: send prompts and validate the verdicts, allowing for each endpoint's faults and quirks."""
