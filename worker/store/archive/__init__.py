"""The archive: every post, in ClickHouse."""
