"""The teacher: the CNN's heads, over a pretrained transformer with low-rank adapters."""
