"""The CNN. Training and serving, on CPU and CUDA, all run this code.

A batch is *packed*: one flat run of tokens, with no padding. The convolution is *folded*: its product with
the embeddings is a table, so that a token's features are the sum of one row for each place in its window.

In eval mode a post's answers do not depend on its batch. Sums over features run in a fixed order for each
row, and the few numbers that a token has besides are float64, where the order does not show.

Shapes: T tokens, S sentences, P posts, Q queries (an aspect of a sentence, or a span) that cover N tokens in
all, V vocabulary, E embedding, F features, K keys, H hidden, A aspects.
"""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from absa_nn.models.cnn.kernels import bags, max_by, product_by_rows, relu_
from absa_nn.models.cnn.runs import Queries, Runs

HEADS = 2  # of attention to the words around an aspect or span; each learns how far it reaches
# The rows of `Network.query_bias`. The aspects' follow.
ENTITY_QUERY, KEYWORD_QUERY, FIRST_ASPECT_QUERY = range(3)


@dataclass(frozen=True)
class Sizes:
    embedding: int = 128
    window: int = 5
    features: int = 160
    keys: int = 29
    hidden: int = 64


STEP_GRID = 2.0**20  # steps are whole multiples of its inverse, so that their running sum is exact


class Packed(NamedTuple):
    ids: Tensor  # (T) rows of the table; 0 is padding, and appears only in windows
    sentence_starts: Tensor  # (S + 1) in tokens
    sentence_posts: Tensor  # (S) ascending
    posts: int


class Table(NamedTuple):
    features: Tensor  # (V * window, F)
    signals: Tensor  # (V * window, K + HEADS + 1)


class Encoded(NamedTuple):
    sentence_starts: Tensor  # (S + 1)
    features: Tensor  # (T, F)
    keys: Tensor  # (T, K) what an aspect's query looks for
    salience: Tensor  # (T, HEADS) how much a token says, whatever it is about
    position: Tensor  # (T) along a learned axis, on which a comma or a "but" is a long step
    sentences: Tensor  # (S, 2F) each sentence's features, and the mean of its post's
    sentence_hidden: Tensor  # (S, H)
    post_logits: Tensor  # (P, 3)


class Judged(NamedTuple):
    logits: Tensor  # (Q, 3)
    runs: Runs
    focus: Tensor  # (N) attention to the words that name the aspect
    attention: Tensor  # (N) attention to the words that judge it


class Network(nn.Module):
    """Everything after the embeddings, which `fold` takes as an argument."""

    def __init__(self, sizes: Sizes, aspects: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.sizes = sizes
        width, hidden = sizes.features, sizes.hidden
        self.convolution = nn.Conv1d(sizes.embedding, width + sizes.keys + HEADS + 1, sizes.window)
        self.aspect_weight = nn.Parameter(torch.zeros(aspects, 2 * width))
        self.aspect_bias = nn.Parameter(torch.full((aspects,), -3.0))
        self.aspect_query = nn.Parameter(torch.zeros(aspects, sizes.keys))
        self.query_bias = nn.Parameter(torch.zeros(FIRST_ASPECT_QUERY + aspects, hidden))
        self.decay = nn.Parameter(torch.tensor([[-0.5, -0.5], [-2.5, -2.5]]))  # (HEADS, left and right)
        self.focus_share = nn.Parameter(torch.tensor([0.0, 0.5]))  # (HEADS)
        self.from_sentence = nn.Linear(2 * width, hidden)
        self.from_attention = nn.Linear(HEADS * width, hidden, bias=False)
        self.polarity = nn.Linear(hidden, 3)
        self.post_polarity = nn.Sequential(nn.Linear(2 * width, hidden), nn.ReLU(), nn.Linear(hidden, 3))
        self.dropout = nn.Dropout(dropout)
        self.rescale: nn.Module = nn.Identity()  # training from scratch puts a batch norm here

    def fold(self, embeddings: Tensor) -> Table:
        """Multiply (V, E) embeddings by the filters, once, for all the text to come."""
        convolution, width = self.convolution, self.sizes.features
        assert convolution.bias is not None
        filters = convolution.weight.to(embeddings.dtype).permute(2, 0, 1)  # (window, channels, E)
        biases = (convolution.bias / self.sizes.window).to(embeddings.dtype).expand(filters.shape[:2])

        def rows(channels: slice) -> Tensor:
            weight, bias = filters[:, channels].flatten(0, 1), biases[:, channels].flatten()
            return (
                functional.linear(embeddings, weight, bias).view(len(embeddings) * len(filters), -1).float()
            )

        return Table(rows(slice(width)), rows(slice(width, None)))

    def for_serving(self) -> "Network":
        """A frozen copy, with its wide layers in half precision, and weights laid out as they are read."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for layer in (network.from_sentence, network.from_attention, network.post_polarity[0]):
            assert isinstance(layer, nn.Linear)
            layer.weight.data = layer.weight.half().T.contiguous().T
        return network

    def encode(self, table: Table, batch: Packed) -> Encoded:
        ids, starts, posts, post_count = batch
        precise, window, sentence_count = self._precise, self.sizes.window, posts.numel()
        token_sentences = torch.repeat_interleave(starts.diff(), output_size=ids.numel())  # (T)
        windows = self._windows(ids, token_sentences, sentence_count)  # (T * window)
        window_starts = torch.arange(0, windows.numel(), window, device=ids.device)
        features, signals = (bags(rows, windows, window_starts) for rows in table)
        features = relu_(self.rescale(features))
        keys, salience, step = signals.split_with_sizes([self.sizes.keys, HEADS, 1], 1)
        step = functional.softplus(step.to(precise).view(-1))
        position = (step if self.training else (step * STEP_GRID).round() / STEP_GRID).cumsum(0)

        pooled = self._dropped(max_by(token_sentences, features, sentence_count))  # (S, F)
        post_starts = torch.searchsorted(posts, torch.arange(post_count, device=ids.device))
        mean = bags(pooled, torch.arange(sentence_count, device=ids.device), post_starts, mean=True)  # (P, F)
        sentences = torch.cat([pooled, mean.index_select(0, posts)], 1)  # (S, 2F)
        inner, _, outer = self.post_polarity
        post_hidden = self._through(inner, torch.cat([max_by(posts, pooled, post_count), mean], 1)).relu()
        return Encoded(
            starts, features, keys, salience.to(precise), position, sentences,
            self._through(self.from_sentence, sentences), self._through(outer, post_hidden).to(precise),
        )  # fmt: skip

    def detect(self, encoded: Encoded, aspects: slice) -> Tensor:
        """(S, A): the logit that a sentence holds an opinion on an aspect."""
        logits = self._product(encoded.sentences, self.aspect_weight[aspects]) + self.aspect_bias[aspects]
        return logits.to(self._precise)

    def judge_aspects(self, encoded: Encoded, sentences: Tensor, aspects: Tensor) -> Judged:
        """Find where each sentence speaks of its aspect, and read the polarity around that place."""
        queries, focus = self.about_aspects(encoded, sentences, aspects)
        logits, attention = self.judge(encoded, queries)
        return Judged(logits, queries.runs, focus, attention)

    def judge_spans(self, encoded: Encoded, spans: Tensor) -> Judged:
        """Read the polarity around given tokens."""
        queries = self.about_spans(encoded, spans)
        logits, attention = self.judge(encoded, queries)
        return Judged(logits, queries.runs, queries.match, attention)

    def about_aspects(self, encoded: Encoded, sentences: Tensor, aspects: Tensor) -> tuple[Queries, Tensor]:
        """The queries, and their (N) attention to the words that name the aspect."""
        first, end = (encoded.sentence_starts.index_select(0, at) for at in (sentences, sentences + 1))
        runs = Runs.between(first, end)
        sought = runs.spread(self.aspect_query.index_select(0, aspects))  # (N, K)
        match = (sought * encoded.keys.index_select(0, runs.tokens)).sum(1, dtype=self._precise)
        focus = runs.softmax(match)
        position = encoded.position.index_select(0, runs.tokens)
        position = position - runs.spread(encoded.position.index_select(0, first))  # whatever came before
        after = position - runs.spread(runs.sum(focus * position))
        return Queries(runs, match, -after, after, sentences, aspects + FIRST_ASPECT_QUERY), focus

    def about_spans(self, encoded: Encoded, spans: Tensor) -> Queries:
        """A row of `spans` (Q, 5) has the first token, the token after the last, the same two for the stretch
        to read, and ENTITY_QUERY or KEYWORD_QUERY.
        """
        first, end, read_from, read_to, kinds = spans.T.contiguous().unbind()
        runs = Runs.between(read_from, read_to)
        sentences = torch.searchsorted(encoded.sentence_starts, first, right=True) - 1
        position, left, right = (encoded.position.index_select(0, at) for at in (runs.tokens, first, end - 1))
        before, after = runs.spread(left) - position, position - runs.spread(right)
        return Queries(runs, torch.zeros_like(position), before, after, sentences, kinds)

    def judge(self, encoded: Encoded, queries: Queries) -> tuple[Tensor, Tensor]:
        """(Q, 3) logits, and the (N) attention to the words that judge."""
        runs, features = queries.runs, encoded.features
        cues = torch.stack([queries.match, queries.before.relu(), queries.after.relu()])  # (3, N)
        shares = torch.cat([self.focus_share[:, None], -self.decay.exp()], 1).to(cues.dtype)  # (HEADS, 3)
        scores = shares @ cues + encoded.salience.index_select(0, runs.tokens).T  # (HEADS, N)
        weights = list(map(runs.softmax, scores.unbind()))
        pooled = torch.cat([bags(features, runs.tokens, runs.starts, head) for head in weights], 1)
        hidden = self._through(self.from_attention, self._dropped(pooled))  # (Q, H)
        hidden += encoded.sentence_hidden.index_select(0, queries.sentences)
        hidden += self.query_bias.index_select(0, queries.kinds)
        return self._through(self.polarity, hidden.relu()).to(cues.dtype), weights[0]

    @property
    def _precise(self) -> torch.dtype:
        return torch.float32 if self.training else torch.float64

    def _dropped(self, values: Tensor) -> Tensor:
        return self.dropout(values) if self.training else values

    def _product(self, inputs: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(inputs, weight) if self.training else product_by_rows(inputs, weight)

    def _through(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        assert isinstance(layer, nn.Linear)
        outputs, bias = self._product(inputs, layer.weight), layer.bias
        return outputs if bias is None else outputs + bias

    def _windows(self, ids: Tensor, token_sentences: Tensor, sentences: int) -> Tensor:
        """Each token's rows of the table. Padding between sentences keeps a window within its own."""
        window = self.sizes.window
        reach = window // 2
        places = torch.arange(ids.numel(), device=ids.device).add_(token_sentences, alpha=reach)
        spaced = ids.new_zeros(ids.numel() + reach * (sentences + 1)).scatter_(
            0, places + reach, ids * window
        )
        return torch.stack([spaced[at:].index_select(0, places).add_(at) for at in range(window)], 1).view(-1)
