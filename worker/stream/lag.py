"""Lag, for the metrics. It asks the broker: what a consumer knows of an end goes stale once it is held up."""

import asyncio
import contextlib
from collections.abc import Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition
from prometheus_client import Gauge

from worker.stream.clients import KAFKA_FAULTS

EVERY_S = 2


async def measure_lag(consumer: AIOKafkaConsumer, done: Mapping[TopicPartition, int], gauge: Gauge) -> None:
    """Until cancelled. The caller keeps `done` up to date: the next offset in each partition that is ours."""
    try:
        while True:
            await asyncio.sleep(EVERY_S)
            ends = {}
            with contextlib.suppress(*KAFKA_FAULTS):  # others report an outage, and the lag is then unknown
                ends = await consumer.end_offsets(list(done))
            gauge.clear()
            for partition in ends.keys() & done.keys():
                gauge.labels(*partition).set(max(0, ends[partition] - done[partition]))
    finally:
        gauge.clear()
