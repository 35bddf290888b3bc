"""Calling the app under test."""
