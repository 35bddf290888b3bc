"""Call the app under test."""
