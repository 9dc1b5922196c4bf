"""A theme's name and its quotes, in people's own words."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from absa_nn.ragged import Vectors
from absa_nn.text.quotations import word_breaks

READ = 60  # of a theme's remarks, the most typical first
MOST_WORDS = 5
CANDIDATES = 200
# Beside a phrase's likeness to the theme, which is at most 1.
FOR_USE, FOR_A_WORD, FOR_ENDING = 0.05, 0.05, 0.15
QUOTES = 3
QUOTE_LENGTHS = range(20, 200)
_PAUSE = re.compile(r"#\w+|[^\w\s'’-]+|\n")


def name_of(
    texts: Sequence[str], centre: Vectors, embed: Callable[[list[str]], Vectors], taken: Collection[str]
) -> str:
    """The phrase of several remarks that is closest to what they all mean. `taken` is in lower case."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    lengths, endings = {}, Counter[str]()
    for text in texts[:READ]:
        for phrase, words, is_last in dict.fromkeys(_phrases(text)):
            spellings[key := phrase.lower()][phrase] += 1
            lengths[key] = words
            endings[key] += is_last
    uses = Counter({phrase: own.total() for phrase, own in spellings.items() if phrase not in taken})
    if not uses:
        return texts[0][: QUOTE_LENGTHS.stop]
    phrases = [phrase for phrase, count in uses.most_common(CANDIDATES) if count > 1] or [*uses]
    used, length, ending = np.array([(uses[each], lengths[each], endings[each]) for each in phrases]).T
    merits = embed(phrases) @ centre + FOR_USE * np.log(used) + FOR_A_WORD * length.clip(max=3)
    merits += FOR_ENDING * (ending > 0.15 * used)  # "log in" often ends a clause, and "quick and" never
    return spellings[phrases[merits.argmax()]].most_common(1)[0][0]


def _phrases(text: str) -> Iterator[tuple[str, int, bool]]:
    """Each run of a few words, how many they are, and whether a pause follows."""
    for part in filter(str.strip, _PAUSE.split(text)):
        words = [span for span in pairwise(word_breaks(part)) if part[span[0]].isalnum()]
        for at, (start, _) in enumerate(words):
            for count, (_, end) in enumerate(words[at : at + MOST_WORDS], 1):
                if part[words[at + count - 1][0] : end].isdigit():
                    break
                yield " ".join(part[start:end].split()), count, at + count == len(words)


def quotes_of(texts: Sequence[str], vectors: Vectors, centre: Vectors) -> list[int]:
    """The rows of typical remarks, each unlike those before it. `texts` has the most typical first."""
    vectors = vectors[:READ]
    merits = vectors @ centre - [len(text) not in QUOTE_LENGTHS for text in texts[:READ]]
    chosen: list[int] = []
    for _ in range(min(QUOTES, len(vectors))):
        repeats = (vectors @ vectors[chosen].T).max(1, initial=0)
        chosen.append(int((merits - 0.5 * repeats).argmax()))
        merits[chosen[-1]] = -np.inf
    return chosen
