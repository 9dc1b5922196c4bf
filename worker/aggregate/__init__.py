"""From the opinions topic to the counts in Redis."""

from worker.aggregate.aggregator import Aggregator

__all__ = ["Aggregator"]
