"""One pass of the network, from arrays on the host to arrays on the host, with one transfer each way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from absa_nn.models.cnn.batch import SPAN_REACH
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Packed
from absa_nn.models.cnn.runs import Queries, Runs
from absa_nn.ragged import Indices
from absa_nn.results import GENERAL, NEUTRAL
from absa_nn.text.entities import Probabilities

# What the queries may read in one go: a text can be all mentions, or one long sentence with many aspects.
TOKENS_AT_ONCE = {"cpu": 300_000, "cuda": 8_000_000}


class Question(NamedTuple):
    """T tokens in S sentences of P posts, and Z spans to judge."""

    posts: int
    ids: Indices  # (T)
    sentence_starts: Indices  # (S + 1)
    sentence_posts: Indices  # (S)
    telling: NDArray[np.bool_]  # (T) which tokens can be evidence
    spans: Indices  # (Z, 5) as `Network.judge_spans` takes them


class Answers(NamedTuple):
    """Q aspects were found, in order of sentence."""

    of_posts: Probabilities  # (P, 3)
    sentences: Indices  # (Q)
    aspects: Indices  # (Q) among the domain's
    presence: NDArray[np.float64]  # (Q) the probability that the sentence judges it
    naming: Indices  # (Q) the token that most names it
    verdicts: Probabilities  # (Q + Z, 3) on the aspects, then on the spans
    judging: Indices  # (Q + Z) the token that weighs most in each


class Asking:
    """Making one starts the work on each token, and does not wait for a GPU. `answers` does."""

    def __init__(self, model: Cnn, domain: str, question: Question) -> None:
        self._model, self._domain = model, domain
        longest = int((question.sentence_starts[1:] - question.sentence_starts[:-1]).max(initial=1))
        budget = TOKENS_AT_ONCE[model.device.type]
        self._aspects_at_once, self._spans_at_once = 1 + budget // longest, 1 + budget // (2 * SPAN_REACH)
        ids, starts, self._posts, self._telling, self._spans = _upload(question[1:], model.device)
        self._encoded = model.encode(Packed(ids, starts, self._posts, question.posts))
        self._logits = model.network.detect(self._encoded, model.rows[domain])  # (S, A)

    def answers(self) -> Answers:
        network, encoded, logits = self._model.network, self._encoded, self._logits
        detected = logits > self._model.least_logit(self._domain)
        if self._domain == GENERAL:
            detected |= self._best_guesses()
        sentences, aspects = detected.nonzero(as_tuple=True)
        rows = aspects + self._model.rows[self._domain].start
        parts = list(zip(*(_pieces(each, self._aspects_at_once) for each in (sentences, rows)), strict=True))
        spans = _pieces(self._spans, self._spans_at_once) if self._spans.numel() else []
        naming, judged = [], []
        for number, part in enumerate(parts, 1):
            queries, focus = network.about_aspects(encoded, *part)
            naming.append(self._peaks(queries.runs, focus))
            if spans and number == len(parts):  # nearly always, one step judges everything
                queries = queries.then(network.about_spans(encoded, spans.pop(0)))
            judged.append(self._verdicts(queries))
        judged += [self._verdicts(network.about_spans(encoded, part)) for part in spans]
        of_posts, presence = encoded.post_logits.softmax(1), logits[sentences, aspects].sigmoid()
        columns = [torch.cat(list(column)) for column in (naming, *zip(*judged, strict=True))]
        return Answers._make(_download(of_posts, sentences, aspects, presence, *columns))

    def _verdicts(self, queries: Queries) -> list[Tensor]:
        logits, attention = self._model.network.judge(self._encoded, queries)
        return [logits.softmax(1), self._peaks(queries.runs, attention)]

    def _best_guesses(self) -> Tensor:
        """(S, A) the likeliest opinion of each post that is not neutral: its verdict is on something."""
        is_neutral = self._encoded.post_logits.argmax(1) == NEUTRAL
        best = torch.where(is_neutral, torch.inf, -torch.inf).to(self._logits.dtype)
        best.scatter_reduce_(0, self._posts, self._logits.amax(1), "amax")
        return self._logits == best.index_select(0, self._posts)[:, None]

    def _peaks(self, runs: Runs, weights: Tensor) -> Tensor:
        """The token that each query weighs most. Punctuation counts only where there is nothing else."""
        return runs.peaks(weights * self._telling.index_select(0, runs.tokens))


def _pieces(rows: Tensor, size: int) -> list[Tensor]:
    return [rows] if rows.shape[0] <= size else list(rows.split(size))


def _upload(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[Tensor]:
    sizes = [array.size for array in arrays]
    buffer = _host_buffer(sum(sizes), torch.int64, device)
    np.concatenate([array.ravel() for array in arrays], out=buffer.numpy())
    parts = buffer.to(device, non_blocking=True).split_with_sizes(sizes)
    return [
        part if array.ndim == 1 else part.view(array.shape) for part, array in zip(parts, arrays, strict=True)
    ]


def _download(*tensors: Tensor) -> list[NDArray[Any]]:
    """They travel as float64, which holds any index exactly."""
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    buffer, arrays = _host_buffer(flat.numel(), flat.dtype, flat.device).copy_(flat).numpy(), []
    for tensor in tensors:
        part, buffer = buffer[: tensor.numel()], buffer[tensor.numel() :]
        arrays.append(part.reshape(tensor.shape) if tensor.is_floating_point() else part.astype(np.int64))
    return arrays


def _host_buffer(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Pinned for a GPU. torch keeps such buffers, and reuses one only once its transfer is over."""
    return torch.empty(size, dtype=dtype, device="cpu", pin_memory=device.type == "cuda")
