"""Trains the two published systems, and reproduces their papers' tables."""
