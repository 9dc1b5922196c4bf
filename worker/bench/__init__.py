"""The benchmark: the whole worker beside its baselines, in CPU time a post."""
