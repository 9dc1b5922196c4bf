"""Collectors: fetch posts from sources that need no key, and publish them to an input."""
