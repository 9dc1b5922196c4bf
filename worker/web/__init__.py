"""The dashboard and the HTTP API, which read Redis alone."""
