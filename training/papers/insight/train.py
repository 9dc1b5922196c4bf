"""Labelled sentences in, an INSIGHT-1 model folder out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import torch
from msgspec.structs import replace

from absa_nn import AbsaError
from absa_nn.models.folder import Domain
from absa_nn.models.insight.folder import InsightFolder
from absa_nn.models.insight.packed import Predictor
from absa_nn.models.insight.settings import Settings
from absa_nn.models.insight.words import Sentences, Vocabulary, aspect_tokens, tokenise_whole
from absa_nn.models.registry import load_model
from absa_nn.text.characters import Kind, codes_of, kinds_of
from absa_nn.text.mmseg import Mmseg
from training.documents import Corpus, Document
from training.evaluate import Scores, evaluate
from training.holdout import split_off
from training.papers.insight.fit import search
from training.papers.insight.tasks import AspectTask, PolarityTask, Split
from training.papers.insight.vectors import Vectors, read_vectors

VALIDATION_ONE_IN = 5
LEAST_CHINESE = 0.01  # the share of the text's characters from which the folder carries a dictionary


def parse_settings(assignments: Iterable[str]) -> Settings:
    """From NAME=VALUE pairs. Widths are separated by commas."""
    pairs = (assignment.partition("=") for assignment in assignments)
    given = {name: value.split(",") if name.endswith("_widths") else value for name, _, value in pairs}
    try:
        return msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise AbsaError(f"{error}. The settings are {', '.join(Settings.__struct_fields__)}") from error


def train_insight(
    documents: Sequence[Document], domain: str, out: Path, settings: Settings, device: torch.device,
    vectors_file: Path | None = None, trials: int = 0,
) -> Scores | None:  # fmt: skip
    """Write the model to `out`, and give its scores on the fifth of the sentences that chose its epochs."""
    # The paper reads each sentence alone, so the split is of sentences and not of reviews.
    sentences = [Document((p,)) for document in documents for p in document.passages if domain in p.aspects]
    if not _has_opinions(sentences, domain):
        raise AbsaError("INSIGHT-1 learns from sentences labelled with aspects, and the files have none")
    parts = split_off(sentences, VALIDATION_ONE_IN)  # for training, and for validation
    can_validate = all(_has_opinions(part, domain) for part in parts)
    if not can_validate:
        parts = sentences, sentences

    texts = [[sentence.passages[0].text for sentence in part] for part in parts]
    labels = [[sentence.passages[0].aspects[domain] for sentence in part] for part in parts]
    chinese = Mmseg(_chinese_dictionary() if _is_chinese(texts[0]) else {})
    tokens = [tokenise_whole(part, chinese, settings.tokens) for part in texts]
    counts = Counter(token for sentence in tokens[0] for token in sentence)
    frequent = [word for word, _ in counts.most_common(settings.vocabulary)]
    named = sorted({token for each in labels[0] for label in each for token in aspect_tokens(label.aspect)})

    settings = _with_spaces(settings, is_english="the" in frequent[:10])
    words = Vocabulary(dict.fromkeys(frequent + named if settings.one_space else frequent))
    aspect_words = None if settings.one_space else Vocabulary(named)
    vectors: Vectors = {}
    if vectors_file:
        vectors = read_vectors(vectors_file, words.rows)
        settings = replace(settings, dimensions=len(next(iter(vectors.values()))))

    shown, held = (
        Split(Sentences.of(list(map(words.ids, part))), labels[at]) for at, part in enumerate(tokens)
    )
    aspects = AspectTask(shown, held, words)
    aspect_network = search(aspects, settings, trials, vectors, device).network
    _, threshold = aspects.best_threshold(Predictor(aspect_network, device))
    polarity = search(PolarityTask(shown, held, words, aspect_words), settings, trials, vectors, device)

    domains = {domain: Domain(aspects.classes, threshold)}
    name = out.resolve().name
    InsightFolder(name, domains, words, aspect_words, chinese, aspect_network, polarity.network).save(out)
    return evaluate(load_model(out, device), Corpus(parts[1]), domain) if can_validate else None


def _has_opinions(sentences: Iterable[Document], domain: str) -> bool:
    return any(label.polarity for each in sentences for label in each.passages[0].aspects[domain])


def _with_spaces(settings: Settings, *, is_english: bool) -> Settings:
    if settings.one_space is None:
        return replace(settings, one_space=is_english and settings.aspect_dimensions is None)
    if settings.one_space and settings.aspect_dimensions:
        raise AbsaError("aspect_dimensions needs a space for aspect tokens alone: leave out one_space")
    return settings


def _is_chinese(texts: Sequence[str]) -> bool:
    return bool((kinds_of(codes_of("\n".join(texts) + "\n")) == Kind.IDEOGRAPH).mean() >= LEAST_CHINESE)


def _chinese_dictionary() -> dict[str, int]:
    """jieba's words and their frequencies, but not its segmenter."""
    import jieba

    with jieba.get_dict_file() as file:
        return {word: int(count) for word, count, _ in (line.decode().split() for line in file)}
