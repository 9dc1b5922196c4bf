"""What the worker is measured against. Each module is a program that takes the worker's settings file."""
