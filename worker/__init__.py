"""Feeds, entities, agents, aggregates, embedded services and the command line."""
