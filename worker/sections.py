"""The tables of the settings file, with their defaults and checks."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import time
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from worker.attribute_names import usable_names

CENTURY_DAYS = 36_500
TOPIC_PATTERN = r"^[A-Za-z0-9._-]{1,249}$"
JETSTREAM_URL = "wss://jetstream.us-east.bsky.network/xrpc/network.bsky.jetstream.subscribeEvents"

FORMAT_NAMES = (
    "x_v1", "x_v2", "mastodon", "bluesky_jetstream", "reddit", "yelp", "amazon_2018", "amazon_2023",
    "google_business", "google_play", "app_store_connect", "trustpilot",
)  # fmt: skip
# In the only order in which they can nest.
WRAPPERS = ("schema_registry", "confluent_json_schema", "kafka_connect", "debezium")

# What a field mapping may name: the fields of the `json` format, and a title to put before the text.
FIELDS = (
    "id", "title", "text", "created_at", "lang", "entity", "domain", "author", "url", "rating", "repost",
    "edited", "deleted", "attributes", "reach", "updated_at",
)  # fmt: skip

Url = TypeVar("Url", bound=SecretStr | str | None)
EntityName = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]
HostName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,253}$", to_lower=True)]

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
MAX_DIGEST_ENTITIES = 20
MAIL_ADDRESS = r"[A-Za-z0-9_%+'&=-]+(\.[A-Za-z0-9_%+'&=-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}: give one such as America/New_York") from None


class Section(BaseModel):
    # Errors must not echo values, since some are secrets.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class KafkaSettings(Section):
    tls: bool = False
    ca_file: Path | None = None  # default: the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    username: str | None = None  # for OAUTHBEARER, the client's id and secret
    password: SecretStr | None = None
    oauth_token_url: str | None = None
    oauth_scope: str | None = None
    oauth_extensions: dict[str, str] = Field(default_factory=dict)
    aws_region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")  # to sign tokens for MSK's IAM
    max_message_bytes: int = Field(default=1_000_000, ge=10_000)  # a topic's lower limit counts instead

    # These apply to the topics that absa creates. One that exists is left as it is.
    partitions: PositiveInt = 4
    replication_factor: PositiveInt | None = None  # default: the broker's
    opinions_retention_days: PositiveInt = 30
    dead_letters_retention_days: PositiveInt = 14

    @model_validator(mode="after")
    def _security_is_complete(self) -> Self:
        # A partial set-up would otherwise connect unencrypted or unauthenticated, with no warning.
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if "@" in (_check_web_address(self.oauth_token_url) or ""):  # the address is logged
            raise ValueError("give the client's login as username and password, not in oauth_token_url")
        if self.sasl != "OAUTHBEARER":
            if self.oauth_token_url or self.oauth_scope or self.oauth_extensions or self.aws_region:
                raise ValueError('aws_region and the oauth_ settings need sasl = "OAUTHBEARER"')
        elif bool(self.oauth_token_url) == bool(self.aws_region):
            raise ValueError("OAUTHBEARER needs either oauth_token_url or, for MSK, aws_region")
        if self.aws_region:
            if self.username or self.password:
                raise ValueError("aws_region signs with AWS's credentials: remove username and password")
        elif len({not self.sasl, not self.username, self.password is None}) > 1:
            raise ValueError("sasl, username and password go together: set all three")
        return self


class WorkerSettings(Section):
    batch_size: int = Field(default=2000, ge=1, le=30_000)  # messages of one partition
    batch_wait_ms: int = Field(default=40, ge=0, le=5000)  # how long a batch that is not full waits for more
    threads: PositiveInt = 1  # torch's, if the CPU limit allows that many
    session_timeout_s: float = Field(default=6, ge=1, le=300)  # 6 is the least that a stock broker allows
    stuck_after_s: float = Field(default=120, gt=0)  # liveness fails after this long with no progress
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65535)  # of the probes and metrics


class InputSettings(Section):
    topic: Annotated[str, StringConstraints(pattern=TOPIC_PATTERN)]
    format: str = "json"  # a wrapper's name stands for `json` inside that wrapper
    domain: str = "general"
    wrappers: tuple[str, ...] = ()  # outermost first
    fields: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)  # dotted paths, tried in turn
    attributes: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)  # by name, paths likewise
    html: bool = False  # the text holds HTML tags or entities
    day_first: bool | None = None  # how to read 01/02/2024; if not set, such a date is refused
    tz: str | None = None  # the zone of times that name none, if not UTC
    entity: EntityName | None = None  # for posts that name none
    require_entity: bool = False  # drop the posts that have no entity, before the model runs
    tombstones_delete: bool = False  # a message with no value deletes the post whose id is its key

    @property
    def is_plain(self) -> bool:
        """Whether its messages are posts of the `json` format as they stand."""
        return self.format == "json" and not (self.wrappers or self.fields)

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        _check_known("format", [name], ["json", *FORMAT_NAMES, *WRAPPERS])
        return name

    @field_validator("wrappers")
    @classmethod
    def _known_wrappers(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        _check_known("wrapper", names, WRAPPERS)
        if list(names) != [name for name in WRAPPERS if name in names]:
            raise ValueError(f"list each wrapper once, outermost first: {', '.join(WRAPPERS)}")
        return names

    @field_validator("fields")
    @classmethod
    def _known_fields(cls, paths: dict[str, str | tuple[str, ...]]) -> dict[str, str | tuple[str, ...]]:
        _check_known("field", paths, FIELDS)
        return paths

    @field_validator("tz")
    @classmethod
    def _zone_if_any(cls, name: str | None) -> str | None:
        return name and _known_zone(name)

    @field_validator("attributes")
    @classmethod
    def _usable_names(cls, paths: dict[str, str | tuple[str, ...]]) -> dict[str, str | tuple[str, ...]]:
        usable_names(tuple(paths))
        return paths


class LimitSettings(Section):
    max_message_bytes: PositiveInt = 2 * 1024 * 1024
    max_text_length: PositiveInt = 100_000  # in characters; Reddit allows 40,000
    max_entity_length: PositiveInt = 256
    max_entities_per_post: PositiveInt = 100


def _check_known(kind: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"unknown {kind} {name!r}: choose from {', '.join(known)}")


def _check_web_address(value: Url) -> Url:
    url = value.get_secret_value() if isinstance(value, SecretStr) else value
    if url is None:
        return value
    with suppress(ValueError):  # its message may quote the secret
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return value
    raise ValueError("should be an http:// or https:// URL")


class SchemaRegistrySettings(Section):
    url: str | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if "@" in (_check_web_address(self.url) or ""):  # the address is logged
            raise ValueError("give the login as username and password, not in the url")
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together: set both")
        return self


class CollectorSettings(Section):
    type: Literal["bluesky", "mastodon", "rss"]
    url: str = Field(repr=False)  # a feed's may hold a secret
    topic: Annotated[str, StringConstraints(pattern=TOPIC_PATTERN)]  # default: its type
    hashtags: tuple[Annotated[str, StringConstraints(pattern=r"^#?[^\s#/.]{1,100}$")], ...] = ()
    entity: EntityName | None = None  # that all its posts are about
    every_s: float | None = Field(default=None, ge=1, le=86_400)  # default: by its type

    @property
    def identity(self) -> str:
        """What its cursor is stored under. Jetstream's servers share theirs."""
        return f"{self.type} {self.topic} {'' if self.type == 'bluesky' else self.url} {self.entity or ''}"

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        kind = str(values.get("type", "rss"))
        return {"topic": kind} | ({"url": JETSTREAM_URL} if kind == "bluesky" else {}) | values

    @field_validator("hashtags")
    @classmethod
    def _bare(cls, hashtags: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(hashtag.removeprefix("#").lower() for hashtag in hashtags))

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        _check_web_address(
            self.url.replace("ws", "http", self.type == "bluesky" and self.url.startswith("ws"))
        )
        if bool(self.hashtags) != (self.type == "mastodon"):
            raise ValueError("a mastodon collector needs hashtags, and no other takes them")
        if self.type == "bluesky" and self.entity:
            raise ValueError("a bluesky collector takes no entity: the watchlist picks its posts")
        return self


class EntitySettings(Section):
    aliases: tuple[str, ...] | None = None  # how texts name it; if not given, by its own name
    exclude: tuple[str, ...] = ()  # phrases that show that something else is meant
    ids: tuple[str, ...] = ()  # its product and business ids in review feeds
    accounts: tuple[str, ...] = ()  # its own accounts


class StoreSettings(Section):
    prefix: str = Field(default="absa", pattern=r"^[A-Za-z0-9_.:-]{1,100}$")  # a brace would change the slot
    shards: int = Field(default=1, ge=1, le=1024)

    # How long the buckets of each width are kept. The days cover a year and the year before it.
    minute_buckets_days: float = Field(default=2, gt=0, le=CENTURY_DAYS)
    hour_buckets_days: float = Field(default=35, gt=0, le=CENTURY_DAYS)
    day_buckets_days: float = Field(default=800, gt=0, le=CENTURY_DAYS)

    live_entities: int = Field(default=2000, ge=1, le=40_000)  # in buckets, besides watched and busy ones

    # Redis matches a post's versions until this many new posts have reached its shard. Then the archive does.
    window_posts: int = Field(default=20_000_000, ge=1)
    window_days: float | None = None  # has no effect

    # From before the archive. Whoever set these chose to keep less text, so they still bound text_days.
    max_posts: int | None = Field(default=None, ge=0)  # only 0 has any effect
    max_post_days: float = Field(default=CENTURY_DAYS, gt=0, le=CENTURY_DAYS)

    # For a redis_url that names Sentinels.
    sentinel_master: str | None = None  # default: the only one that they watch
    sentinel_password: SecretStr | None = None  # default: Redis's own login, or none

    # For a rediss:// URL.
    ca_file: Path | None = None  # trusted besides the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None


class ArchiveSettings(Section):
    path: Path | None = None  # default: a folder for this deployment, under ~/.local/state/absa
    url: SecretStr | None = None  # of a ClickHouse server's database, in place of the folder
    text_days: float = Field(default=400, ge=0, le=CENTURY_DAYS)  # from a post's analysis; 0 keeps none
    mask: bool = True  # e-mail addresses, phone numbers and card numbers, here and in alerts

    @field_validator("url")
    @classmethod
    def _is_a_web_address(cls, value: SecretStr | None) -> SecretStr | None:
        return _check_web_address(value)


class AlertSettings(Section):
    enabled: bool = True

    window_minutes: int = Field(default=5, ge=1, le=60)  # the shortest window
    min_negative: int = Field(default=10, ge=1)  # posts, in any window
    min_ratio: float = Field(default=2.5, gt=1)  # to what the baseline expects
    min_sigmas: float = Field(default=5.25, ge=0)  # how far beyond chance
    cooldown_minutes: float = Field(default=60, le=525_600)
    check_every_s: float = Field(default=10, ge=0.1, le=60)
    new_themes: bool = True

    examples: int = Field(default=3, ge=0, le=10)
    topic: str = "alerts"
    webhook_url: SecretStr | None = None
    webhook_format: Literal["slack", "json"] = "slack"
    dashboard_url: str | None = None  # for a link to an alert's posts

    @field_validator("webhook_url", "dashboard_url")
    @classmethod
    def _is_a_web_address(cls, value: SecretStr | str | None) -> SecretStr | str | None:
        return _check_web_address(value)

    @model_validator(mode="after")
    def _cooldown_outlasts_window(self) -> Self:
        if not self.cooldown_minutes > self.window_minutes:
            raise ValueError("cooldown_minutes should be more than window_minutes")
        return self


def _mail_address(address: str) -> str:
    if not re.fullmatch(MAIL_ADDRESS, address):
        raise ValueError("should be one e-mail address in ASCII, such as ana@example.com")
    return address


class DigestSettings(Section):
    to: tuple[Annotated[str, AfterValidator(_mail_address)], ...] = Field(default=(), max_length=100)
    webhook: bool = False  # the alerts' own
    day: Annotated[Weekday, BeforeValidator(lambda day: str(day).lower())] = "monday"
    at: time = time(8)
    tz: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    entities: tuple[EntityName, ...] = Field(default=(), max_length=MAX_DIGEST_ENTITIES)  # default: watched

    sender: str | None = None
    smtp_host: str | None = Field(default=None, pattern=r"^([A-Za-z0-9._-]+|[0-9A-Fa-f:]+)$")
    smtp_port: int = Field(default=587, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls", "none"] | None = None
    smtp_username: str | None = None
    smtp_password: SecretStr | None = None
    ca_file: Path | None = None  # default: the system's authorities

    @property
    def security(self) -> str:
        return self.smtp_security or ("tls" if self.smtp_port == 465 else "starttls")

    @field_validator("at", mode="before")
    @classmethod
    def _on_the_clock(cls, given: object) -> str:
        if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?", str(given)):
            raise ValueError('should be a time of day such as "08:00", with its zone in tz')
        return re.sub(r"^(?=\d:)", "0", str(given))

    @field_validator("sender")
    @classmethod
    def _one_sender(cls, sender: str | None) -> str | None:
        if sender is not None and not re.fullmatch(rf"[\w '&+-]+ <{MAIL_ADDRESS}>|{MAIL_ADDRESS}", sender):
            raise ValueError("should be as digest@example.com, or Brand team <digest@example.com>")
        return sender

    @model_validator(mode="after")
    def _mail_is_complete(self) -> Self:
        if len({not self.to, not self.sender, not self.smtp_host}) > 1:
            raise ValueError("to, sender and smtp_host go together: set all three")
        if (not self.smtp_username) != (not self.smtp_password):
            raise ValueError("smtp_username and smtp_password go together: set both")
        if (
            self.smtp_password
            and not f"{self.smtp_username}{self.smtp_password.get_secret_value()}".isascii()
        ):
            raise ValueError("smtp_username and smtp_password should be ASCII")
        if self.security == "none" and self.smtp_password and not is_loopback(self.smtp_host or ""):
            raise ValueError('smtp_security = "none" would send the password in the clear')
        return self


class ServeSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65535)
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    editor_token: Annotated[SecretStr, Field(min_length=16)] | None = None  # may also write
    allowed_hosts: tuple[HostName, ...] = ()  # the names that it is reached by, besides localhost
    cache_mb: int = Field(default=256, ge=1)  # of buckets, to rank entities from

    @model_validator(mode="after")
    def _tokens_differ(self) -> Self:
        if self.token and self.token == self.editor_token:
            raise ValueError("editor_token must differ from token, or whoever may read could write")
        return self


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
