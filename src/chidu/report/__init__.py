"""Showing results. A view builds a document in one language; a renderer draws any document."""
