"""M-ABSA's and OATS's lines: `sentence####[[term, category, polarity], ...]`."""

import re
from pathlib import Path

from training.documents import AspectLabel, Corpus, Document, Passage
from training.readers.labels import POLARITY_NAMES, locate, untokenised
from training.readers.tweets import lines_of

# Not a Python parser: a translated term often holds an unescaped apostrophe.
_TRIPLET = re.compile(r"""\[['"](.*?)['"], ['"]([^'"]+)['"], ['"](\w+) ?['"](?:, ['"](.*?)['"])?\]""")


def read_triplets(path: Path, domain: str) -> Corpus:
    corpus = Corpus([])
    for number, line in enumerate(lines_of(path), 1):
        tokenised, _, listed = line.rpartition("####")
        text = untokenised(tokenised)
        triplets = [found for found in _TRIPLET.findall(listed) if found[2].lower() in POLARITY_NAMES]
        labels = [
            AspectLabel(
                (category if "#" in category else category.replace(" ", "#")).upper(),
                POLARITY_NAMES[polarity.lower()],
                locate(text, untokenised(term)),
                locate(text, untokenised(phrase)),
            )
            for term, category, polarity, phrase in triplets
        ]
        is_labelled = bool(labels) or listed.strip() == "[]"
        if line.strip() and not is_labelled:
            corpus.notices.append(f"line {number}: skipped labels that cannot be read")
        # A document for every line, so that a translation stays in step with its original.
        corpus.documents.append(Document((Passage(text, {domain: labels} if is_labelled else {}),)))
    return corpus
