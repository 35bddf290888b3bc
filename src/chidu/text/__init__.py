"""Chinese and English text: sentences, tokens, claims and quantities. No I/O."""

from chidu.text.answers import claims, declines
from chidu.text.segments import sentences
from chidu.text.words import find_quote, language_of, tokens

__all__ = ["claims", "declines", "find_quote", "language_of", "sentences", "tokens"]
