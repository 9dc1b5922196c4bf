"""A year of made-up records for the archive, with the words and word frequencies of real texts."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from worker.bench.history import ASPECTS, POLARITY_SHARES, Numbers
from worker.records import RECORD_VERSION, Entity, Opinion, Origin, Record, encode, record_key
from worker.store.layout import SIGNS

TOPICS = ("tweets", "reviews", "forums")
LANGS = ("en", "es", "de", "fr", "pt", "ja", "ar", "it")
COUNTRIES = ("US", "GB", "DE", "IN", "BR", "FR", "ES", "JP", "MX", "CA", "AU", "IT", "NL", "SE", "PL", "TR")
APP_VERSIONS = tuple(f"{major}.{minor}" for major in (5, 4, 3) for minor in range(10))
POLARITIES = tuple(SIGNS)
OPINIONS_SHARES = (0.35, 0.4, 0.17, 0.08)  # of posts with none, one, two and three
PIECES = 4
REPOST_ONE_IN = 10
SECOND_ENTITY_ONE_IN = 10


class Year:
    """A text joins a quarter each of four real ones, and a handle: whole texts would repeat, and so
    compress too well. The nth entity, topic, language or country gets 1/n of the first one's posts."""

    def __init__(self, texts: Sequence[str], entities: int) -> None:
        self.names = [f"Brand {number:05}" for number in range(1, entities + 1)]
        self._draw = np.random.default_rng(1)
        self._posts = 0
        words = [text.split() for text in texts]
        self._pieces = [
            [" ".join(each[len(each) * n // PIECES : len(each) * (n + 1) // PIECES]) for each in words]
            for n in range(PIECES)
        ]

    def messages(self, count: int, start: float, end: float) -> list[tuple[bytes, bytes]]:
        """Keys and records, dated evenly from `start` to `end`."""
        draw, names, messages = self._draw, self.names, []
        pieces = [map(each.__getitem__, draw.integers(0, len(each), count).tolist()) for each in self._pieces]
        choices = (names, names, TOPICS, LANGS, COUNTRIES, APP_VERSIONS)
        columns = (
            np.linspace(start, end, count, endpoint=False).astype(np.int64),
            *(self._ranks(len(each), count) for each in choices),
            draw.choice(len(POLARITIES), count, p=POLARITY_SHARES),
            draw.choice(len(OPINIONS_SHARES), count, p=OPINIONS_SHARES),
            draw.zipf(2, count) - 1,
            draw.integers(0, 2**62, count),
        )
        text = ""
        for words, date, first, second, topic, lang, country, app, sign, opinions, reach, bits in zip(
            map(" ".join, zip(*pieces, strict=True)), *(column.tolist() for column in columns), strict=True
        ):
            self._posts += 1
            number, author, polarity = self._posts, f"user{bits % 1_000_003}", POLARITIES[sign]
            repost = number % REPOST_ONE_IN == 0
            text = f"RT @{author}: {text}" if repost else f"{words} @user{bits % 999_983}"
            entities = [Entity(names[first], polarity)]
            if number % SECOND_ENTITY_ONE_IN == 5 and second != first:
                entities.append(Entity(names[second], "neutral"))
            span, post_id = (0, len(text)), str(1_800_000_000_000_000_000 + (number << 22) + bits % 2**22)
            record = Record(
                RECORD_VERSION, post_id, datetime.fromtimestamp(date, UTC), LANGS[lang], "general", text,
                polarity, entities,
                [
                    Opinion(
                        names[first], ASPECTS[(bits >> 8 * n) % len(ASPECTS)], polarity,
                        ((bits >> 9 * n) % 500 + 500) / 1000, span, (bits % 7, span[1]), (n, n + 5),
                    )
                    for n in range(opinions)
                ],
                "made-up", Origin(TOPICS[topic], 0, number), author,
                rating=1 + bits % 5 if topic == 1 else None, repost=repost or None, reach=reach,
                attributes={"country": COUNTRIES[country], "app_version": APP_VERSIONS[app]},
            )  # fmt: skip
            messages.append((record_key(TOPICS[topic], post_id), encode(record)))
        return messages

    def _ranks(self, size: int, count: int) -> Numbers:
        shares = 1 / np.arange(1, size + 1)
        return self._draw.choice(size, count, p=shares / shares.sum())
