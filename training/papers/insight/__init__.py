"""Trains INSIGHT-1."""
