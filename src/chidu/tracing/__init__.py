"""Recording spans in an app, and reading the conventions in which others record them."""
