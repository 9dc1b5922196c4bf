"""Text in, opinions out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch

from absa_nn.architectures import AnyModel, load_model
from absa_nn.columns import Findings, Places
from absa_nn.model import Model, pick_device
from absa_nn.papers.gti.model import Gti
from absa_nn.papers.gti.reading import GtiReading
from absa_nn.papers.insight.model import Insight
from absa_nn.papers.insight.reading import InsightReading
from absa_nn.ragged import slices
from absa_nn.reading import Reading
from absa_nn.results import GENERAL, Mention, Result

# Characters a pass of the network: what stays in a CPU's cache, and what keeps a GPU busy.
BATCH_CHARACTERS = {"cpu": 50_000, "cuda": 2_000_000}


class Analyzer:
    """Finds the aspects that texts discuss, and the polarity of each. Use it from one thread at a time."""

    def __init__(self, model: AnyModel) -> None:
        self._model = model
        self.name = model.name
        self.domains = tuple(model.domains)
        self.device = str(model.device)

    @classmethod
    def load(cls, folder: str | Path | None = None, *, device: str = "auto") -> Self:
        """Open a model folder (default: the bundled model), on a GPU if there is one."""
        return cls(load_model(Path(folder) if folder else None, pick_device(device)))

    def check_domain(self, domain: str) -> None:
        """Raise AbsaError, naming the known domains, if the model lacks this one."""
        self._model.check_domain(domain)

    def aspects(self, domain: str) -> tuple[str, ...]:
        self.check_domain(domain)
        return tuple(self._model.domains[domain].aspects)

    def analyze(
        self,
        texts: Sequence[str],
        domain: str = GENERAL,
        *,
        subjects: Sequence[str | None] | None = None,
        mentions: Sequence[Sequence[Mention]] | None = None,
        keywords: Sequence[Sequence[Mention]] | None = None,
    ) -> list[Result]:
        """Give one result a text, in order. Each optional argument has one item a text.

        subjects: the entity that the text is known to be about, named in it or not.
        mentions: where the text names entities, in text order, not overlapping.
        keywords: where it holds a keyword of the user's own aspects (name = the aspect), in text order.

        Result.entities has the subject first, then each mentioned entity once.
        """
        self.check_domain(domain)
        if isinstance(texts, str):
            raise TypeError("analyze takes a list of texts: pass [text]")
        subjects = [None] * len(texts) if subjects is None else subjects
        mentions = [()] * len(texts) if mentions is None else mentions
        keywords = [()] * len(texts) if keywords is None else keywords
        if not len(texts) == len(subjects) == len(mentions) == len(keywords):
            raise ValueError("subjects, mentions and keywords need one item for each text")

        results: list[Result] = []
        budget = BATCH_CHARACTERS[self._model.device.type]
        waiting = list(slices((len(text) + 1 for text in texts), budget))[::-1]
        while waiting:
            part = waiting.pop()
            try:
                with torch.inference_mode():
                    results += self._read(texts[part], domain, subjects[part], mentions[part], keywords[part])
            except torch.OutOfMemoryError:
                middle = (part.start + part.stop) // 2
                if middle == part.start:
                    raise
                waiting += [slice(middle, part.stop), slice(part.start, middle)]
        return results

    def tabulate(
        self, texts: Sequence[str], domain: str, subjects: Sequence[str | None], mentions: Places,
        keywords: Places,
    ) -> Findings:  # fmt: skip
        """`analyze`, with columns in and out."""
        named, keyed = mentions.by_text(len(texts)), keywords.by_text(len(texts))
        return Findings.of(self.analyze(texts, domain, subjects=subjects, mentions=named, keywords=keyed))

    def _read(
        self, texts: Sequence[str], domain: str, subjects: Sequence[str | None],
        mentions: Sequence[Sequence[Mention]], keywords: Sequence[Sequence[Mention]],
    ) -> list[Result]:  # fmt: skip
        match model := self._model:
            case Model():
                return Reading(model, texts, mentions).results(domain, subjects, keywords)
            case Insight():
                return InsightReading(model, texts, mentions).results(subjects, keywords)
            case Gti():
                return GtiReading(model, texts, mentions).results(subjects, keywords)
