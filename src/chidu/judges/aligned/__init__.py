"""A judge that has learned from a team's labels, notes and glossary."""
