"""Posts in files, as people save them."""
