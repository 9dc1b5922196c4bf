"""Who and what the user watches for: entities and keyword aspects."""
