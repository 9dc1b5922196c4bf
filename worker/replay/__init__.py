"""Runs a model over a stretch of the input, apart from the live results, and judges what it gives."""
