"""The CNN. Training and serving, on CPU and CUDA, all run this code. Start at `Network.forward`.

A batch is *packed*: one flat run of tokens, with no padding. The convolution is *folded*: its product with
the embeddings is a table, so that a token's features are the sum of one row for each tap of its window.

In eval mode a post's outputs do not depend on its batch. Sums over features run in a fixed order for each
row, and the few numbers that a token has besides are float64, where the order does not show.

Shapes: T tokens, S sentences, P posts, Q queries (an aspect of a sentence, or a span) that cover N tokens in
all, Z spans, V vocabulary, E embedding, F features, K keys, H hidden, A aspects.
"""

import copy
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from absa_nn.models.cnn.kernels import Runs, bags, max_by, product_by_rows, relu_
from absa_nn.results import NEUTRAL

HEADS = 2  # of attention to the words around an aspect or span; each learns how far it reaches
# The rows of `Network.query_bias`. The aspects' follow.
ENTITY_QUERY, KEYWORD_QUERY, FIRST_ASPECT_QUERY = range(3)
SPAN_REACH = 64  # tokens read on each side of a span. The bound keeps time linear in a text's length.
# What the queries may read in one go: a text can be all mentions, or one long sentence with many aspects.
TOKENS_AT_ONCE = {"cpu": 300_000, "cuda": 8_000_000}
STEP_GRID = 2.0**20  # steps are whole multiples of its inverse, so that their running sum is exact

Array = TypeVar("Array")  # a tensor, or its copy in numpy


@dataclass(frozen=True)
class Sizes:
    embedding: int = 128
    window: int = 5
    features: int = 160
    keys: int = 29
    hidden: int = 64


class Table(NamedTuple):
    """The folded convolution."""

    features: Tensor  # (V * window, F)
    signals: Tensor  # (V * window, K + HEADS + 1) keys, salience and step


class Packed(NamedTuple):
    ids: Tensor  # (T) rows of the table; 0 is padding, and appears only in windows
    sentence_starts: Tensor  # (S + 1) in tokens
    sentence_posts: Tensor  # (S) ascending
    posts: int


class ModelInput(NamedTuple):
    tokens: Packed
    longest_sentence: int  # in tokens
    aspect_rows: slice  # the domain's A aspects
    min_logit: float  # above which an aspect is detected
    force_aspect: bool  # whether a post that is not neutral always gets its likeliest aspect
    evidence_mask: Tensor  # (T) the tokens that can be evidence
    spans: Tensor  # (Z, 5) entities and keywords, as `Network.locate_spans` takes them
    gold_aspects: Tensor | None = None  # (2, G) sentences and aspects to classify, detected or not


class ModelOutput(NamedTuple, Generic[Array]):
    """Q aspects: those that were detected, in order of sentence, and then the G gold ones."""

    post_polarity: Array  # (P, 3) probabilities
    sentences: Array  # (Q)
    aspects: Array  # (Q) among the domain's
    presence: Array  # (Q) the probability that the sentence has an opinion on it
    aspect_tokens: Array  # (Q) the token that most names it
    polarity: Array  # (Q + Z, 3) probabilities for the aspects, then for the spans
    opinion_tokens: Array  # (Q + Z) the token that weighs most in each
    all_presence: Array | None = None  # (S, A) only with gold aspects


class Encoded(NamedTuple):
    sentence_starts: Tensor  # (S + 1)
    features: Tensor  # (T, F)
    keys: Tensor  # (T, K) what an aspect's query looks for
    salience: Tensor  # (T, HEADS) how much a token says, whatever it is about
    position: Tensor  # (T) along a learned axis, on which a comma or a "but" is a long step
    sentences: Tensor  # (S, 2F) each sentence's features, and the mean of its post's
    sentence_hidden: Tensor  # (S, H)
    post_logits: Tensor  # (P, 3)


class Queries(NamedTuple):
    """Aspects of sentences, or spans, each with the run of tokens that it attends to."""

    runs: Runs
    match: Tensor  # (N) how well the token names the aspect
    before: Tensor  # (N) how far it lies before the aspect or span; negative if it does not
    after: Tensor  # (N)
    sentences: Tensor  # (Q)
    kinds: Tensor  # (Q) rows of `Network.query_bias`

    def concat(self, more: "Queries") -> "Queries":
        return Queries(self.runs.concat(more.runs), *map(torch.cat, zip(self[1:], more[1:], strict=True)))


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

    def forward(self, table: Table, inputs: ModelInput) -> ModelOutput[Tensor]:
        """Inference. Training calls the same steps one by one, with labels in place of detections."""
        return self.decode(self.encode(table, inputs.tokens), inputs)

    def encode(self, table: Table, tokens: Packed) -> Encoded:
        """Convolve, and pool over each sentence and post. It does not wait for a GPU."""
        ids, starts, posts, post_count = tokens
        precise, window, sentence_count = self._precise, self.sizes.window, posts.numel()
        token_sentences = torch.repeat_interleave(starts.diff(), output_size=ids.numel())  # (T)
        windows = self._windows(ids, token_sentences, sentence_count)  # (T * window)
        window_starts = torch.arange(0, windows.numel(), window, device=ids.device)  # (T)
        features, signals = (bags(rows, windows, window_starts) for rows in table)
        features = relu_(self.rescale(features))  # (T, F)
        keys, salience, step = signals.split_with_sizes([self.sizes.keys, HEADS, 1], 1)
        step = functional.softplus(step.to(precise).view(-1))  # (T)
        position = (step if self.training else (step * STEP_GRID).round() / STEP_GRID).cumsum(0)

        pooled = self._dropout(max_by(token_sentences, features, sentence_count))  # (S, F)
        post_starts = torch.searchsorted(posts, torch.arange(post_count, device=ids.device))  # (P)
        mean = bags(pooled, torch.arange(sentence_count, device=ids.device), post_starts, mean=True)  # (P, F)
        sentences = torch.cat([pooled, mean.index_select(0, posts)], 1)  # (S, 2F)
        inner, _, outer = self.post_polarity
        post_hidden = self._linear(inner, torch.cat([max_by(posts, pooled, post_count), mean], 1)).relu()
        return Encoded(
            starts, features, keys, salience.to(precise), position, sentences,
            self._linear(self.from_sentence, sentences), self._linear(outer, post_hidden).to(precise),
        )  # fmt: skip

    def decode(self, encoded: Encoded, inputs: ModelInput) -> ModelOutput[Tensor]:
        """Detect each sentence's aspects, and classify the polarity of those and of the spans."""
        logits = self.detect_aspects(encoded, inputs.aspect_rows)  # (S, A)
        detected = logits > inputs.min_logit
        if inputs.force_aspect:
            detected |= _likeliest_aspects(logits, encoded.post_logits, inputs.tokens.sentence_posts)
        sentences, aspects = detected.nonzero(as_tuple=True)  # (Q)
        if inputs.gold_aspects is not None:
            sentences, aspects = torch.cat([torch.stack([sentences, aspects]), inputs.gold_aspects], 1)

        def top_tokens(queries: Queries, attention: Tensor) -> Tensor:
            """(Q) Punctuation counts only where there is nothing else."""
            return queries.runs.argmax(attention * inputs.evidence_mask.index_select(0, queries.runs.tokens))

        def classify(queries: Queries) -> tuple[Tensor, Tensor]:
            polarity, attention = self.classify_polarity(encoded, queries)
            return polarity.softmax(1), top_tokens(queries, attention)

        # In chunks, to bound memory. Nearly always there is one, which classifies everything in one step.
        budget, rows = TOKENS_AT_ONCE[logits.device.type], aspects + inputs.aspect_rows.start
        size = 1 + budget // inputs.longest_sentence
        chunks = list(zip(_chunks(sentences, size), _chunks(rows, size), strict=True))
        spans = _chunks(inputs.spans, 1 + budget // (2 * SPAN_REACH)) if inputs.spans.numel() else []
        aspect_tokens, classified = [], []
        for number, chunk in enumerate(chunks, 1):
            queries, attention = self.locate_aspects(encoded, *chunk)
            aspect_tokens.append(top_tokens(queries, attention))
            if spans and number == len(chunks):
                queries = queries.concat(self.locate_spans(encoded, spans.pop(0)))
            classified.append(classify(queries))
        classified += [classify(self.locate_spans(encoded, chunk)) for chunk in spans]
        polarity, opinion_tokens = map(torch.cat, zip(*classified, strict=True))
        return ModelOutput(
            encoded.post_logits.softmax(1), sentences, aspects, logits[sentences, aspects].sigmoid(),
            torch.cat(aspect_tokens), polarity, opinion_tokens,
            None if inputs.gold_aspects is None else logits.sigmoid(),
        )  # fmt: skip

    def detect_aspects(self, encoded: Encoded, aspects: slice) -> Tensor:
        """(S, A): the logit that a sentence holds an opinion on an aspect."""
        logits = self._product(encoded.sentences, self.aspect_weight[aspects]) + self.aspect_bias[aspects]
        return logits.to(self._precise)

    def locate_aspects(self, encoded: Encoded, sentences: Tensor, aspects: Tensor) -> tuple[Queries, Tensor]:
        """Queries for (Q) aspects of sentences, and their (N) attention to the words that name the aspect."""
        first, end = (encoded.sentence_starts.index_select(0, at) for at in (sentences, sentences + 1))
        runs = Runs.between(first, end)
        query = runs.broadcast(self.aspect_query.index_select(0, aspects))  # (N, K)
        match = (query * encoded.keys.index_select(0, runs.tokens)).sum(1, dtype=self._precise)  # (N)
        attention = runs.softmax(match)
        position = encoded.position.index_select(0, runs.tokens)
        position = position - runs.broadcast(encoded.position.index_select(0, first))  # within the sentence
        after = position - runs.broadcast(runs.sum(attention * position))  # (N)
        return Queries(runs, match, -after, after, sentences, aspects + FIRST_ASPECT_QUERY), attention

    def locate_spans(self, encoded: Encoded, spans: Tensor) -> Queries:
        """A row of `spans` (Z, 5) has the first token, the token after the last, the same two for the context
        to read, and ENTITY_QUERY or KEYWORD_QUERY.
        """
        first, end, read_from, read_to, kinds = spans.T.contiguous().unbind()
        runs = Runs.between(read_from, read_to)
        sentences = torch.searchsorted(encoded.sentence_starts, first, right=True) - 1
        position, left, right = (encoded.position.index_select(0, at) for at in (runs.tokens, first, end - 1))
        before, after = runs.broadcast(left) - position, position - runs.broadcast(right)  # (N)
        return Queries(runs, torch.zeros_like(position), before, after, sentences, kinds)

    def classify_polarity(self, encoded: Encoded, queries: Queries) -> tuple[Tensor, Tensor]:
        """(Q, 3) logits, and the (N) attention to the opinion words."""
        runs, features = queries.runs, encoded.features
        cues = torch.stack([queries.match, queries.before.relu(), queries.after.relu()])  # (3, N)
        shares = torch.cat([self.focus_share[:, None], -self.decay.exp()], 1).to(cues.dtype)  # (HEADS, 3)
        scores = shares @ cues + encoded.salience.index_select(0, runs.tokens).T  # (HEADS, N)
        weights = list(map(runs.softmax, scores.unbind()))
        heads = [bags(features, runs.tokens, runs.starts, head) for head in weights]  # each (Q, F)
        hidden = self._linear(self.from_attention, self._dropout(torch.cat(heads, 1)))  # (Q, H)
        hidden += encoded.sentence_hidden.index_select(0, queries.sentences)
        hidden += self.query_bias.index_select(0, queries.kinds)
        return self._linear(self.polarity, hidden.relu()).to(cues.dtype), weights[0]

    def fold(self, embeddings: Tensor) -> Table:
        """Multiply (V, E) embeddings by the filters, once, for all the text to come."""
        convolution, width = self.convolution, self.sizes.features
        assert convolution.bias is not None
        filters = convolution.weight.to(embeddings.dtype).permute(2, 0, 1)  # (window, channels, E)
        biases = (convolution.bias / self.sizes.window).to(embeddings.dtype).expand(filters.shape[:2])

        def rows(channels: slice) -> Tensor:
            weight, bias = filters[:, channels].flatten(0, 1), biases[:, channels].flatten()
            products = functional.linear(embeddings, weight, bias)  # (V, window * channels)
            return products.view(len(embeddings) * len(filters), -1).float()

        return Table(rows(slice(width)), rows(slice(width, None)))

    def for_serving(self) -> "Network":
        """A frozen copy, with its wide layers in half precision, and weights laid out as they are read."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for layer in (network.from_sentence, network.from_attention, network.post_polarity[0]):
            assert isinstance(layer, nn.Linear)
            layer.weight.data = layer.weight.half().T.contiguous().T
        return network

    @property
    def _precise(self) -> torch.dtype:
        return torch.float32 if self.training else torch.float64

    def _dropout(self, values: Tensor) -> Tensor:
        return self.dropout(values) if self.training else values

    def _product(self, inputs: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(inputs, weight) if self.training else product_by_rows(inputs, weight)

    def _linear(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        assert isinstance(layer, nn.Linear)
        outputs, bias = self._product(inputs, layer.weight), layer.bias
        return outputs if bias is None else outputs + bias

    def _windows(self, ids: Tensor, token_sentences: Tensor, sentences: int) -> Tensor:
        """Each token's rows of the table. Padding between sentences keeps a window within its own."""
        window = self.sizes.window
        reach = window // 2
        slots = torch.arange(ids.numel(), device=ids.device).add_(token_sentences, alpha=reach)  # (T)
        padded = ids.new_zeros(ids.numel() + reach * (sentences + 1)).scatter_(0, slots + reach, ids * window)
        return torch.stack([padded[at:].index_select(0, slots).add_(at) for at in range(window)], 1).view(-1)


def _likeliest_aspects(logits: Tensor, post_logits: Tensor, sentence_posts: Tensor) -> Tensor:
    """(S, A) mask: the highest logit of each post that is not neutral."""
    best = torch.where(post_logits.argmax(1) == NEUTRAL, torch.inf, -torch.inf).to(logits.dtype)  # (P)
    best.scatter_reduce_(0, sentence_posts, logits.amax(1), "amax")
    return logits == best.index_select(0, sentence_posts)[:, None]


def _chunks(rows: Tensor, size: int) -> list[Tensor]:
    return [rows] if rows.shape[0] <= size else list(rows.split(size))
