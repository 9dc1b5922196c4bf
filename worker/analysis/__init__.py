"""From messages to opinion records. Nothing here talks to a service."""
