"""Chinese and English text: sentences, tokens, claims and quantities. No I/O."""
