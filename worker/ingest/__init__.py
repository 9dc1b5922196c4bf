"""Posts as they arrive: in the messages of feeds, and in files."""
