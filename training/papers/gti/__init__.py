"""Trains GTI."""
