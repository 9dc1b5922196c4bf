"""The last stage: a short fine-tuning on the served domains, on neutral aspects and on turned verdicts.

MAMS calls an aspect neutral when a sentence names it and judges something else. SemEval leaves such an aspect
out. So MAMS teaches the restaurants' polarities here, and nothing of which aspects are there.
"""

import random
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import torch

from absa_nn.models.cnn.folder import CnnFolder
from training.bundled import synthetic
from training.bundled.corpora import Mix
from training.documents import Corpus, Passage
from training.holdout import without
from training.trainable import InitialWeights, TrainableCnn
from training.trainer import Schedule, finish, fit

SCHEDULE = Schedule(
    epochs=1, batch_characters=12_000, rate=3e-4, token_rate=0.01, weight_decay=0.0, dropout=0.1,
    token_dropout=0.05, perturbation=0.08,
)  # fmt: skip
# Of an ordinary epoch, by the first of these that a corpus's name begins with.
SHARES = {"mams/acsa": 4.0, "semeval2016": 1.0, "pseudo/reviews": 1.2, "written/general.pairs": 1.0, "": 0.35}
TURNS_SHARE, FRAMES_SHARE = 1.4, 0.8
QUOTABLE = ("labelled/", "written/general.trades")  # they mark clauses


def fine_tune_student(student: CnnFolder, mix: Mix, device: torch.device, out: Path) -> None:
    corpora = [
        Corpus(
            [
                replace(d, passages=tuple(_served(p, student.domains) for p in d.passages))
                for d in corpus.documents
            ],
            corpus.share * next(share for start, share in SHARES.items() if name.startswith(start)),
        )
        for name, corpus in mix.training.items()
        if name != "pseudo/reviews/mams/atsa"  # the same sentences, labelled as SemEval would
    ]
    rng = random.Random(0)
    quotable = [d for name, own in mix.training.items() if name.startswith(QUOTABLE) for d in own.documents]
    clauses = synthetic.plain_clauses(quotable)
    corpora += [
        Corpus(without(synthetic.turns(rng), mix.held_out), TURNS_SHARE),
        Corpus(without(synthetic.framed(clauses, rng), mix.held_out), FRAMES_SHARE),
        Corpus(without(synthetic.mixed(clauses, rng), mix.held_out), FRAMES_SHARE),
    ]
    trainable = TrainableCnn(
        InitialWeights.from_folder(student), student.domains, SCHEDULE.dropout, SCHEDULE.token_dropout
    )
    fit(trainable, corpora, SCHEDULE, device, out)
    validation = [corpus for corpus, _ in mix.validation.values()]
    tuned = replace(trainable.export(student.name, student.domains), meanings=student.meanings)
    finish(tuned, validation, device, out)


def _served(passage: Passage, domains: Collection[str]) -> Passage:
    if labels := passage.aspects.get("mams"):
        polarities = [label._replace(polarity_only=True) for label in labels]
        return replace(passage, aspects={"restaurants": polarities}, absence_weight=0.0)
    return replace(passage, aspects={name: own for name, own in passage.aspects.items() if name in domains})
