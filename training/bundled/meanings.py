"""Teaches the CNN's tokens a second, small embedding, whose sum over a clause says what it is about.

The targets are a multilingual sentence encoder's vectors. Shapes: N clauses, V tokens, M the vector's width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm
from transformers import AutoModel, AutoTokenizer

from absa_nn.models.base import fastest_type
from absa_nn.models.cnn.batch import tokens_by_text
from absa_nn.models.cnn.kernels import Runs
from absa_nn.results import GENERAL
from absa_nn.text.tokenise import Tokenizer
from training.bundled.vectors import MULTILINGUAL_ENCODER
from training.documents import Document

WIDTH = 64  # a byte each for every token, within the model's 25 MB
EPOCHS, BATCH, RATE, TOKEN_RATE = 6, 512, 1e-3, 0.2
LONGEST = 160  # characters
SOURCES = "labelled", "written/general"  # by the start of a corpus's name


def clauses_of(documents: Sequence[Document]) -> list[str]:
    """Those that are labelled, and whole passages that have none."""
    clauses: list[str] = []
    for passage in (passage for document in documents for passage in document.passages):
        spans = [label.clause for label in passage.aspects.get(GENERAL, ()) if label.clause]
        clauses += [passage.text[start:end] for start, end in spans] or [passage.text]
    return [clause for clause in dict.fromkeys(clauses) if clause.strip() and len(clause) <= LONGEST]


@torch.no_grad()
def sentence_vectors(clauses: Sequence[str], device: torch.device) -> Tensor:
    """(N, M): the main directions of the encoder's."""
    tokenizer = AutoTokenizer.from_pretrained(MULTILINGUAL_ENCODER)
    encoder = AutoModel.from_pretrained(MULTILINGUAL_ENCODER, dtype=fastest_type(device)).to(device)
    lengths = torch.tensor([len(ids) for ids in tokenizer(list(clauses))["input_ids"]])
    vectors = torch.zeros(len(clauses), encoder.config.hidden_size)
    for rows in tqdm(lengths.argsort().split(128), "Sentence vectors", unit="batch"):
        inputs = tokenizer([clauses[row] for row in rows], padding=True, return_tensors="pt").to(device)
        states = encoder(**inputs).last_hidden_state.float()
        vectors[rows] = functional.normalize((states * inputs["attention_mask"][..., None]).sum(1)).cpu()
    vectors -= vectors.mean(0)
    return functional.normalize(vectors @ torch.linalg.eigh(vectors.T @ vectors)[1][:, -WIDTH:])


def fit_meanings(clauses: Sequence[str], wanted: Tensor, tokenizer: Tokenizer, vectors: Tensor) -> Tensor:
    """(V, M): a projection of the pretrained `vectors`, so that rare tokens gain too, plus a correction."""
    ids, starts = tokens_by_text(clauses, tokenizer)
    generator = torch.Generator().manual_seed(0)
    projection = nn.Parameter(0.003 * torch.randn(vectors.shape[1], wanted.shape[1], generator=generator))
    corrections = nn.Parameter(torch.zeros(len(vectors), wanted.shape[1]))
    # How much each token counts, which is little for "the".
    log_weights = nn.Parameter(torch.zeros(len(vectors), 1))
    optimisers = (
        torch.optim.Adam([projection], RATE),
        torch.optim.Adagrad([corrections, log_weights], TOKEN_RATE, initial_accumulator_value=0.01),
    )
    for _ in tqdm(range(EPOCHS), "Meanings", unit="epoch"):
        for rows in torch.randperm(len(clauses), generator=generator).split(BATCH):
            runs = Runs.between(starts[rows], starts[rows + 1])
            distinct, places = ids[runs.tokens].unique(return_inverse=True)
            own, weights = (
                functional.embedding(distinct, t, sparse=True) for t in (corrections, log_weights)
            )
            table = (vectors[distinct] @ projection + own) * weights.exp()
            found = functional.embedding_bag(places, table, runs.starts, mode="sum")
            torch.autograd.backward(-functional.cosine_similarity(found, wanted[rows]).sum())
            with torch.sparse.check_sparse_tensor_invariants(False):
                for optimiser in optimisers:
                    optimiser.step()
                    optimiser.zero_grad()
    return ((vectors @ projection + corrections) * log_weights.exp()).detach()
