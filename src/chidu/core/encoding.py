"""Text that UTF-8 can hold."""


def storable(text: str) -> str:
    """Half an emoji, as a cut-off stream leaves, cannot be written as UTF-8; it becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
