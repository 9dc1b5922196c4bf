"""The demo: embedded services, a real worker, and its results as they come."""

from pathlib import Path

SAMPLES = Path(__file__).with_name("samples")
SAMPLE_POSTS = (SAMPLES / "made-up-reviews.jsonl", SAMPLES / "made-up-tweets.jsonl")
SAMPLE_WATCHLIST = SAMPLES / "watchlist.toml"
