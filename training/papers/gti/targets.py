"""A corpus's labelled targets as GTI's. Training and scoring share it."""

from collections.abc import Iterator, Sequence

from absa_nn.models.gti.features import Context, Contexts, topic
from absa_nn.results import Mention
from training.documents import Passage, TargetLabel


def targets_of(passage: Passage, usual_aspect: str) -> list[Mention]:
    return [
        Mention(topic(label.aspect or usual_aspect, label.entity), *span)
        for label in passage.targets
        for span in label.spans
    ]


def labelled_contexts(
    passages: Sequence[Passage], contexts: Contexts
) -> Iterator[tuple[Passage, TargetLabel, list[Context]]]:
    """Each label with the scope of each of its spans, or with the whole text if that does not name it."""
    for passage, whole, scopes in zip(passages, contexts.wholes, contexts.scopes, strict=True):
        by_target = {target: context for context in scopes for target in context.scope.targets}
        in_order = (by_target[target] for target in range(len(by_target)))
        for label in passage.targets:
            yield passage, label, [next(in_order) for _ in label.spans] or [whole]
