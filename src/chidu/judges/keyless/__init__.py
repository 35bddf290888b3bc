"""The judges that need no key: `rules` compares wording, and `local` runs a small trained network."""
