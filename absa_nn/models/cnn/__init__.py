"""The default architecture. `network.py` is the whole network; the rest prepares and decodes its batches."""
