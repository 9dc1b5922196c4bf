"""The two published systems that the default model descends from, as published."""
