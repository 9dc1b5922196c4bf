"""Shorter intervals, where a test would wait them out. `main_job` and `faults` keep the real ones."""

SHORT_INTERVALS = {
    "worker.agents.aggregate.TOPIC_CHECK_S": 0.5,
    "worker.agents.analyse.CHECK_EVERY_S": 1,
    "worker.app.RELOAD_EVERY_S": 0.3,
    "worker.ingest.feeds.registry.RETRY_AWAY_S": 0.5,
    "worker.kafka.consumer.RETRY_PAUSED_S": 1,
    "worker.kafka.consumer.WATCH_S": 1,
    "worker.kafka.group.ASSIGN_EVERY_S": 0.3,
    "worker.kafka.group.METADATA_MAX_AGE_MS": 1000,
    "worker.kafka.status.LAG_EVERY_S": 0.5,
}
