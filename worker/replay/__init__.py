"""Runs a model over a range of the input, apart from the live results, and evaluates what it gives."""
