"""The CNN. Training and serving, on CPU and CUDA, all run this code.

A batch is *packed*: one flat run of tokens, with no padding. The convolution is *folded*: its product with
the embeddings is a table, so that a token's features are the sum of one row for each place in its window.

Shapes: T tokens, S sentences, P posts, Q queries (an aspect of a sentence, or a span) that cover N tokens in
all, V vocabulary, E embedding, F features, K keys, H hidden, A aspects.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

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


class Packed(NamedTuple):
    ids: Tensor  # (T) rows of the table; 0 is padding, and appears only in windows
    sentence_starts: Tensor  # (S + 1) in tokens
    sentence_posts: Tensor  # (S)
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


class Runs(NamedTuple):
    """The tokens that each query reads, end to end."""

    tokens: Tensor  # (N)
    owners: Tensor  # (N) the query
    starts: Tensor  # (Q)

    @classmethod
    def between(cls, first: Tensor, end: Tensor) -> "Runs":
        lengths = end - first
        owners = torch.repeat_interleave(lengths)
        starts = lengths.cumsum(0) - lengths
        tokens = torch.arange(len(owners), device=first.device) + (first - starts).index_select(0, owners)
        return cls(tokens, owners, starts)

    def sum(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self.starts)).scatter_add(0, self.owners, values)

    def softmax(self, scores: Tensor) -> Tensor:
        weights = scores.clamp(-40, 40).exp()
        return weights / self.sum(weights).index_select(0, self.owners)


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

    def encode(self, table: Table, batch: Packed) -> Encoded:
        lengths = batch.sentence_starts.diff()
        token_sentences = torch.repeat_interleave(lengths, output_size=len(batch.ids))  # (T)
        windows = self._windows(batch.ids, token_sentences, len(lengths))  # (T, window)
        features, signals = (functional.embedding_bag(windows, rows, mode="sum") for rows in table)
        return self.summarise(features, signals, token_sentences, batch)

    def summarise(self, features: Tensor, signals: Tensor, token_sentences: Tensor, batch: Packed) -> Encoded:
        """From each token's (T, F) features and (T, K + HEADS + 1) signals, whatever layer made them."""
        precise = self.aspect_bias.dtype  # float64 when serving: see Model
        features = self.rescale(features).relu_()
        keys, salience, step = signals.split([self.sizes.keys, HEADS, 1], 1)
        position = functional.softplus(step[:, 0].to(precise)).cumsum(0)

        posts = batch.sentence_posts
        pooled = self.dropout(_max_by(token_sentences, features, len(posts))).to(precise)  # (S, F)
        counts = torch.bincount(posts, minlength=batch.posts).clamp(min=1)
        mean = pooled.new_zeros(batch.posts, pooled.shape[1]).index_add(0, posts, pooled) / counts[:, None]
        sentences = torch.cat([pooled, mean.index_select(0, posts)], 1)  # (S, 2F)
        post_logits = self.post_polarity(torch.cat([_max_by(posts, pooled, batch.posts), mean], 1))
        return Encoded(
            batch.sentence_starts, features, keys, salience.to(precise), position,
            sentences, self.from_sentence(sentences), post_logits,
        )  # fmt: skip

    def detect(self, encoded: Encoded, aspects: slice) -> Tensor:
        """(S, A): the logit that a sentence holds an opinion on an aspect."""
        return functional.linear(encoded.sentences, self.aspect_weight[aspects], self.aspect_bias[aspects])

    def judge_aspects(self, encoded: Encoded, sentences: Tensor, aspects: Tensor) -> Judged:
        """Find where each sentence speaks of its aspect, and read the polarity around that place."""
        runs = Runs.between(encoded.sentence_starts[sentences], encoded.sentence_starts[sentences + 1])
        queries = self.aspect_query[aspects].float().index_select(0, runs.owners)  # (N, K)
        match = (encoded.keys.index_select(0, runs.tokens) * queries).sum(1).to(encoded.position.dtype)
        focus = runs.softmax(match)
        centre = runs.sum(focus * encoded.position.index_select(0, runs.tokens))  # (Q)
        logits, attention = self._judge(
            encoded, runs, centre, centre, match, sentences, aspects + FIRST_ASPECT_QUERY
        )
        return Judged(logits, runs, focus, attention)

    def judge_spans(self, encoded: Encoded, spans: Tensor) -> Judged:
        """Read the polarity around given tokens.

        A row of `spans` (Q, 5) has the first token, the token after the last, the same two for the stretch
        to read, and ENTITY_QUERY or KEYWORD_QUERY.
        """
        first, end, read_from, read_to, kinds = spans.unbind(1)
        runs = Runs.between(read_from, read_to)
        sentences = torch.searchsorted(encoded.sentence_starts, first.contiguous(), right=True) - 1
        no_match = encoded.position.new_zeros(len(runs.tokens))
        left, right = encoded.position[first], encoded.position[end - 1]
        logits, attention = self._judge(encoded, runs, left, right, no_match, sentences, kinds)
        return Judged(logits, runs, no_match, attention)

    def _judge(
        self, encoded: Encoded, runs: Runs, left: Tensor, right: Tensor, match: Tensor,
        sentences: Tensor, queries: Tensor,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        position = encoded.position.index_select(0, runs.tokens)
        before = (left.index_select(0, runs.owners) - position).relu()
        after = (position - right.index_select(0, runs.owners)).relu()
        salience = encoded.salience.index_select(0, runs.tokens)  # (N, HEADS)
        weights = [
            runs.softmax(
                salience[:, head] + self.focus_share[head] * match - decay[0] * before - decay[1] * after
            )
            for head, decay in enumerate(self.decay.exp())
        ]
        pooled = [
            functional.embedding_bag(
                runs.tokens, encoded.features, runs.starts, mode="sum", per_sample_weights=w.float()
            )
            for w in weights
        ]
        attended = self.from_attention(self.dropout(torch.cat(pooled, 1)).to(position.dtype))  # (Q, H)
        hidden = attended + encoded.sentence_hidden.index_select(0, sentences) + self.query_bias[queries]
        return self.polarity(hidden.relu()), weights[0]

    def _windows(self, ids: Tensor, token_sentences: Tensor, sentences: int) -> Tensor:
        """Each token's rows of the table. Padding between sentences keeps a window within its own."""
        window = self.sizes.window
        reach = window // 2
        places = torch.arange(len(ids), device=ids.device) + reach * token_sentences
        spaced = ids.new_zeros(len(ids) + reach * (sentences + 1)).scatter_(0, places + reach, ids * window)
        return spaced.unfold(0, window, 1).index_select(0, places) + torch.arange(window, device=ids.device)


def _max_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """(count, F): the maximum of each group's rows, which are never negative."""
    return values.new_zeros(count, values.shape[1]).scatter_reduce(
        0, groups[:, None].expand_as(values), values, "amax"
    )
