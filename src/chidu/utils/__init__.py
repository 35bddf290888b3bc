"""Helpers that know nothing about evaluation: threads, HTTP, secrets and the system."""
