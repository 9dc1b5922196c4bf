"""Corpora in, model folders and scores out."""
