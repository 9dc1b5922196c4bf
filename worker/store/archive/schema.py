"""The archive's tables. This is a stored format: worker/store/README.md describes it."""

FORMAT = 1

OLD_PARTS_S = 10  # they hold deleted text, but a merge cannot be undone without them

# An insert is on the disk before the offsets pass it.
DURABLE = f"""fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = {OLD_PARTS_S}, cleanup_delay_period = 1, max_cleanup_delay_period = 10,
    merge_tree_clear_old_temporary_directories_interval_seconds = 10, temporary_directories_lifetime = 600"""

# A month that has had no write for a day is merged into one part, which FINAL reads four times as fast.
SETTLING = "min_age_to_force_merge_seconds = 86400, min_age_to_force_merge_on_partition_only = 1"

INDEX_MEMORY = 64 * 2**20  # of a merge that builds the word index anew, which would take up to 1 GB

# What a search reads: words.fold(text). It is stored only where lower() would not give it.
WORDS = "if(folded = '', lower(text), folded)"

UNREAD = ":unread"  # of a post in a language that the model cannot read. It alone has no name

POLARITY = "Enum8('negative' = -1, 'neutral' = 0, 'positive' = 1)"

# A row for each entity of a post, or one with the entity '' if it has none.
POST_COLUMNS = {
    "entity": "LowCardinality(String)",
    "created_at": "DateTime('UTC') CODEC(Delta, ZSTD)",  # 0 if it has none, or one outside 1970 to 2105
    "version": "UInt64 CODEC(Delta, ZSTD)",  # tells apart the posts, and versions of a post, of one second
    "deleted": "UInt8",  # such a row has no other column, and replaces the row that it names
    "is_first": "UInt8",  # picks one row a post
    "key": "String CODEC(ZSTD)",
    "analysed_at": "DateTime('UTC') CODEC(Delta, ZSTD)",  # the text's age runs from this
    "polarity": POLARITY,  # towards the entity, or the post's own if it has none
    "post_polarity": POLARITY,
    "aspects": "Array(LowCardinality(String))",  # of each opinion on the entity
    "aspect_polarities": f"Array({POLARITY})",
    "tags": "Array(LowCardinality(String))",  # NAME:VALUE, of each field and attribute; and UNREAD
    "reach": "Float64 CODEC(ZSTD)",
    "repost": "UInt8",
    "copy": "UInt64",  # the same for a post, its copies and its reposts
    "labels": "String CODEC(ZSTD)",  # the rest of the record, as JSON
    "text": "String CODEC(ZSTD)",
    "folded": "String CODEC(ZSTD)",
    "author": "String CODEC(ZSTD)",
    "author_hash": "String",  # only of an author that was masked
    "url": "String CODEC(ZSTD)",
}
TEXT_COLUMNS = ("text", "folded", "author", "author_hash", "url")  # emptied after archive.text_days

# Every version of a post that was read, and where its rows are. It holds no text.
VERSION_COLUMNS = {
    "key_hash": "UInt32",
    "key": "String CODEC(ZSTD)",
    "stream": "UInt64 CODEC(ZSTD)",
    "offset": "UInt64 CODEC(ZSTD)",
    "timestamp": "Int64 CODEC(T64, ZSTD)",
    "created_at": "UInt32",
    "entities": "Array(LowCardinality(String))",  # empty for a deletion
    "moved_s": "Int64 CODEC(ZSTD)",  # from its own date, if its rows have an earlier version's
    "stamp": "String CODEC(ZSTD)",  # the record's header
    "counted": "String CODEC(ZSTD)",  # what it adds to Redis's counts, as JSON
}
RIVAL_COLUMNS = {name: VERSION_COLUMNS[name] for name in ("key", "stream", "offset")}


def _declare(columns: dict[str, str]) -> str:
    return ", ".join(f"{name} {kind}" for name, kind in columns.items())


STATE_TABLE = f"""CREATE TABLE IF NOT EXISTS state (name String, value String, rank UInt64)
    ENGINE = ReplacingMergeTree(rank) ORDER BY name SETTINGS {DURABLE}"""

TABLES = {
    "posts": f"""CREATE TABLE IF NOT EXISTS posts ({_declare(POST_COLUMNS)},
            rank UInt8 MATERIALIZED deleted,
            INDEX tagged tags TYPE text(tokenizer = array),
            INDEX words {WORDS} TYPE text(
                tokenizer = splitByNonAlpha, support_phrase_search = 1, dictionary_block_size = 512))
        ENGINE = ReplacingMergeTree(rank, deleted) PARTITION BY toYYYYMM(created_at)
        PRIMARY KEY (entity, created_at) ORDER BY (entity, created_at, version)
        SETTINGS index_granularity = 2048, {SETTLING}, {DURABLE},
            text_index_max_memory_usage_before_flush = {INDEX_MEMORY}""",
    "versions": f"""CREATE TABLE IF NOT EXISTS versions ({_declare(VERSION_COLUMNS)})
        ENGINE = ReplacingMergeTree PRIMARY KEY key_hash ORDER BY (key_hash, key, stream, offset, created_at)
        SETTINGS index_granularity = 256, {DURABLE}""",
    # The versions of posts that have others, for mending Redis.
    "rivals": f"""CREATE TABLE IF NOT EXISTS rivals ({_declare(RIVAL_COLUMNS)})
        ENGINE = ReplacingMergeTree ORDER BY (stream, offset) SETTINGS {DURABLE}""",
}
