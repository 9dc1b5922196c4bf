"""The aggregates in Redis: a view of the opinions topic."""
