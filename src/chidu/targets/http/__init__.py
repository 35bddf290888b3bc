"""Call an app over HTTP."""
