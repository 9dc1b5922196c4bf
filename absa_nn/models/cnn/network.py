"""The CNN. Training and serving, on CPU and CUDA, all run this code. Start at `Network.forward`.

A batch is *packed*: one flat run of tokens, with no padding. The convolution is *folded*: its product with
the embeddings is a table, so that a token's features are the sum of one row for each tap of its window.

In eval mode a post's outputs do not depend on its batch. Sums over features run in a fixed order for each
row, and the few numbers that a token has besides are float64, where the order does not show.

Shapes: T tokens, S sentences (or clauses), P posts, Q queries (an aspect of a sentence, or a span) that cover
N tokens in all, Z spans, V vocabulary, E embedding, F features, K keys, C cues, H hidden, A aspects.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from absa_nn.models.cnn.kernels import (
    ByteRows,
    Runs,
    Windows,
    bags,
    gated,
    gated_window_sums,
    max_by,
    product_by_rows,
    shares_around,
    softmax_rows,
    weighted_bags,
    window_products,
    window_sums,
)
from absa_nn.results import INTENTS, NEUTRAL

HEADS = 2  # of attention to the words around an aspect or span; each learns how far it reaches
# The rows of `Network.query_bias`. The aspects' follow.
ENTITY_QUERY, KEYWORD_QUERY, FIRST_ASPECT_QUERY = range(3)
SPAN_REACH = 64  # tokens read on each side of a span. The bound keeps time linear in a text's length.
# What the queries may read in one go: a text can be all mentions, or one long sentence with many aspects.
TOKENS_AT_ONCE = {"cpu": 300_000, "cuda": 8_000_000}
STEP_GRID = 2.0**20  # steps are whole multiples of its inverse, so that their running sum is exact
NEAR, FAR = 8, 40  # tokens on each side whose cues a token reads: within its sentence, and within its post
GATE_SCALE = 10.0  # speeds up the learning of gates, which have far to go
CUT, TARGET = range(2)  # a token's tags: that it begins a clause, and that it names the thing judged
CUT_ABOVE = -1.0  # in serving: a cut too few loses an opinion, and one too many seldom does

Array = TypeVar("Array")  # a tensor, or its copy in numpy


@dataclass(frozen=True)
class Sizes:
    embedding: int = 128
    window: int = 5
    features: int = 160
    keys: int = 29
    hidden: int = 64
    # Format 1 has neither of these.
    cues: int = 0  # what a token tells those beyond its window, such as that it negates
    brand: int = (
        0  # hidden units for a post's intents and its polarity towards the brand. Tags come with them.
    )

    @property
    def signals(self) -> list[int]:
        """What the convolution gives a token besides features: keys, salience, a step, cues and tags."""
        return [self.keys, HEADS, 1, self.cues, 2 if self.brand else 0]


class Table(NamedTuple):
    """The folded convolution."""

    features: Tensor | ByteRows  # (V * window, F)
    keys: Tensor | ByteRows  # (V * window, K)
    signals: Tensor | ByteRows  # (V * window, sum of the other Sizes.signals)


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
    is_general: bool  # if so, a post that is not neutral always gets one
    evidence_mask: Tensor  # (T) the tokens that can be evidence
    cut_mask: Tensor  # (T) and those that can begin a clause
    spans: Tensor  # (Z, 5) entities and keywords, as `Network.locate_spans` takes them
    gold_aspects: Tensor | None = None  # (2, G) sentences and aspects to classify, detected or not


class BrandOutput(NamedTuple, Generic[Array]):
    polarity: Array  # (P, 3) probabilities, towards the brand alone
    intents: Array  # (P, 5) probabilities
    clauses: Array  # (Q, 2) ranges of tokens
    targets: Array  # (Q, 2) empty where the thing judged is not named
    third_party: Array  # (Q + Z) the probability that it is not the post's brand that is judged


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
    brand: BrandOutput[Array] | None = None  # only with brand heads


class Encoded(NamedTuple):
    sentence_starts: Tensor  # (S + 1)
    features: Tensor  # (T, F)
    match: Callable[[Tensor, Tensor], Tensor]  # (N) how well tokens' keys fit the queries of (N) aspects
    salience: Tensor  # (T, HEADS) how much a token says, whatever it is about
    position: Tensor  # (T) along a learned axis, on which a comma or a "but" is a long step
    sentences: Tensor  # (S, 2F) each sentence's features, and the mean of its post's
    post_logits: Tensor  # (P, 3) towards the brand where a post is about one, and else the writer's mood
    brand_logits: Tensor | None  # (P, 3 + 5) towards the brand alone, then the intents
    tags: Tensor | None  # (T, 2) logits


class Queries(NamedTuple):
    """Aspects of sentences, or spans, each with the run of tokens that it attends to."""

    runs: Runs
    match: Tensor  # (N) how well the token names the aspect
    before: Tensor  # (N) how far it lies before the aspect or span; negative if it does not
    after: Tensor  # (N)
    context: Tensor  # (Q, 2F) its row of `Encoded.sentences`
    kinds: Tensor  # (Q) rows of `Network.query_bias`

    def concat(self, more: "Queries") -> "Queries":
        return Queries(self.runs.concat(more.runs), *map(torch.cat, zip(self[1:], more[1:], strict=True)))


class Network(nn.Module):
    """Everything after the embeddings, which `fold` takes as an argument."""

    def __init__(self, sizes: Sizes, aspects: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.sizes = sizes
        width, hidden = sizes.features, sizes.hidden
        self.convolution = nn.Conv1d(sizes.embedding, width + sum(sizes.signals), sizes.window)
        self.aspect_weight = nn.Parameter(torch.zeros(aspects, 2 * width))
        self.aspect_bias = nn.Parameter(torch.full((aspects,), -3.0))
        self.aspect_query = nn.Parameter(torch.zeros(aspects, sizes.keys))
        self.query_bias = nn.Parameter(torch.zeros(FIRST_ASPECT_QUERY + aspects, hidden))
        self.decay = nn.Parameter(torch.tensor([[-0.5, -0.5], [-2.5, -2.5]]))  # (HEADS, left and right)
        self.focus_share = nn.Parameter(torch.tensor([0.0, 0.5]))  # (HEADS)
        self.from_sentence = nn.Linear(2 * width, hidden)
        self.from_attention = nn.Linear(HEADS * width, hidden, bias=False)
        self.polarity = nn.Linear(hidden, 3)
        self.post_polarity = _two_layers(2 * width, hidden, 3)
        if sizes.cues:
            self.gate = nn.Parameter(torch.zeros(width))
        if sizes.brand:
            self.brand = _two_layers(2 * width, sizes.brand, 3 + len(INTENTS))
            self.third_party = nn.Linear(hidden, 1)
        self.dropout = nn.Dropout(dropout)
        self.rescale: nn.Module = nn.Identity()  # training from scratch puts a batch norm here

    def forward(self, table: Table, inputs: ModelInput) -> ModelOutput[Tensor]:
        """Inference. Training calls the same steps one by one, with labels in place of detections."""
        return self.decode(self.encode(table, inputs.tokens), inputs)

    def encode(self, table: Table, tokens: Packed) -> Encoded:
        """Convolve, and pool over each sentence and post. It does not wait for a GPU."""
        ids, starts, posts, post_count = tokens
        precise, sentence_count = self._precise, posts.numel()
        token_sentences = torch.repeat_interleave(starts.diff(), output_size=ids.numel())  # (T)
        windows = self._windows(ids, token_sentences, sentence_count)
        salience, step, cues, tags = window_sums(table.signals, windows, self.sizes.signals[1:])
        post_starts = torch.searchsorted(posts, torch.arange(post_count + 1, device=ids.device))  # (P + 1)
        reaches = (starts, NEAR), (starts.index_select(0, post_starts), FAR)
        features, pooled = self._features(table.features, windows, cues, reaches, token_sentences)
        step = functional.softplus(step[:, 0].to(precise))  # (T)
        position = (step if self.training else (step * STEP_GRID).round() / STEP_GRID).cumsum(0)

        def match(tokens: Tensor, aspects: Tensor) -> Tensor:
            own = windows._replace(slots=windows.slots.index_select(0, tokens))
            return window_products(table.keys, own, self.aspect_query, aspects, precise)

        pooled = self._dropout(pooled)  # (S, F)
        mean = bags(pooled, torch.arange(sentence_count, device=ids.device), post_starts[:-1], mean=True)
        sentences = torch.cat([pooled, mean.index_select(0, posts)], 1)  # (S, 2F)
        whole = torch.cat([max_by(posts, pooled, post_count), mean], 1)  # (P, 2F)
        return Encoded(
            starts, features, match, salience.to(precise), position, sentences,
            self._head(self.post_polarity, whole),
            *((self._head(self.brand, whole), tags.to(precise)) if self.sizes.brand else (None, None)),
        )  # fmt: skip

    def decode(self, encoded: Encoded, inputs: ModelInput) -> ModelOutput[Tensor]:
        """Detect the aspects of each clause or sentence, and classify the polarity of those and the spans."""
        clauses, posts = encoded, inputs.tokens.sentence_posts
        parents = torch.arange(posts.numel(), device=posts.device)  # the sentence of each clause
        if encoded.tags is not None:
            clauses, parents = self.cut(encoded, (encoded.tags[:, CUT] > CUT_ABOVE) * inputs.cut_mask)
        logits = self.detect_aspects(clauses, inputs.aspect_rows)  # (S, A)
        detected = logits > inputs.min_logit
        if inputs.is_general:
            of_brand = encoded.post_logits if encoded.brand_logits is None else encoded.brand_logits[:, :3]
            detected |= _likeliest_aspects(logits, of_brand, posts.index_select(0, parents))
        found, all_presence = detected.nonzero().T, None  # (2, Q) clauses and aspects
        if inputs.gold_aspects is not None:
            all_presence = max_by(parents, logits.sigmoid(), posts.numel())
            found = torch.cat([found, _likeliest_clauses(logits, parents, *inputs.gold_aspects)], 1)
        at, aspects = found.contiguous()

        def top_tokens(queries: Queries, attention: Tensor) -> Tensor:
            """(Q) Punctuation counts only where there is nothing else."""
            return queries.runs.argmax(attention * inputs.evidence_mask.index_select(0, queries.runs.tokens))

        def classify(queries: Queries) -> tuple[Tensor, Tensor, Tensor]:
            verdicts, attention = self.classify_polarity(encoded, queries)
            return softmax_rows(verdicts[:, :3]), verdicts[:, 3:].sigmoid(), top_tokens(queries, attention)

        # In chunks, to bound memory. Nearly always there is one, which classifies everything in one step.
        budget, rows = TOKENS_AT_ONCE[logits.device.type], aspects + inputs.aspect_rows.start
        size = 1 + budget // inputs.longest_sentence
        chunks = list(zip(_chunks(at, size), _chunks(rows, size), strict=True))
        spans = _chunks(inputs.spans, 1 + budget // (2 * SPAN_REACH)) if inputs.spans.numel() else []
        naming, classified = [], []
        for number, chunk in enumerate(chunks, 1):
            queries, attention = self.locate_aspects(clauses, *chunk)
            if encoded.tags is not None:
                attention = attention * encoded.tags[:, TARGET].index_select(0, queries.runs.tokens).sigmoid()
            naming.append(top_tokens(queries, attention))
            if spans and number == len(chunks):
                queries = queries.concat(self.locate_spans(encoded, spans.pop(0)))
            classified.append(classify(queries))
        classified += [classify(self.locate_spans(encoded, chunk)) for chunk in spans]
        polarity, third_party, opinion_tokens = map(torch.cat, zip(*classified, strict=True))
        output = ModelOutput(
            softmax_rows(encoded.post_logits), parents.index_select(0, at), aspects,
            logits[at, aspects].sigmoid(), torch.cat(naming), polarity, opinion_tokens, all_presence,
        )  # fmt: skip
        if encoded.tags is None or encoded.brand_logits is None:
            return output
        first, end = (clauses.sentence_starts.index_select(0, edge)[:, None] for edge in (at, at + 1))
        brand = BrandOutput(
            softmax_rows(encoded.brand_logits[:, :3]),
            encoded.brand_logits[:, 3:].sigmoid(),
            torch.cat([first, end], 1),
            _runs_around(encoded.tags[:, TARGET] > 0, output.aspect_tokens).clamp(first, end),
            third_party.view(-1),
        )
        return output._replace(brand=brand)

    def cut(self, encoded: Encoded, begins: Tensor) -> tuple[Encoded, Tensor]:
        """The same with clauses for sentences, given (T) where they begin; and each clause's sentence."""
        begins = functional.pad(begins.bool(), (0, 1)).index_fill_(0, encoded.sentence_starts, True)
        starts = begins.nonzero().view(-1)
        parents = torch.searchsorted(encoded.sentence_starts, starts[:-1], right=True) - 1
        pooled = self._dropout(max_by(begins[:-1].cumsum(0) - 1, encoded.features, parents.numel()))
        clauses = torch.cat([pooled, encoded.sentences[:, self.sizes.features :].index_select(0, parents)], 1)
        return encoded._replace(sentence_starts=starts, sentences=clauses), parents

    def detect_aspects(self, encoded: Encoded, aspects: slice) -> Tensor:
        """(S, A): the logit that a sentence holds an opinion on an aspect."""
        logits = self._product(encoded.sentences, self.aspect_weight[aspects]) + self.aspect_bias[aspects]
        return logits.to(self._precise)

    def locate_aspects(self, encoded: Encoded, sentences: Tensor, aspects: Tensor) -> tuple[Queries, Tensor]:
        """Queries for (Q) aspects of sentences, and their (N) attention to the words that name the aspect."""
        first, end = (encoded.sentence_starts.index_select(0, at) for at in (sentences, sentences + 1))
        runs = Runs.between(first, end)
        match = encoded.match(runs.tokens, runs.broadcast(aspects))  # (N)
        attention = runs.softmax(match)
        position = encoded.position.index_select(0, runs.tokens)
        position = position - runs.broadcast(encoded.position.index_select(0, first))  # within the sentence
        after = position - runs.broadcast(runs.sum(attention * position))  # (N)
        context = encoded.sentences.index_select(0, sentences)
        return Queries(runs, match, -after, after, context, aspects + FIRST_ASPECT_QUERY), attention

    def locate_spans(self, encoded: Encoded, spans: Tensor) -> Queries:
        """A row of `spans` (Z, 5) has the first token, the token after the last, the same two for the context
        to read, and ENTITY_QUERY or KEYWORD_QUERY.
        """
        first, end, read_from, read_to, kinds = spans.T.contiguous().unbind()
        runs = Runs.between(read_from, read_to)
        sentences = torch.searchsorted(encoded.sentence_starts, first, right=True) - 1
        position, left, right = (encoded.position.index_select(0, at) for at in (runs.tokens, first, end - 1))
        before, after = runs.broadcast(left) - position, position - runs.broadcast(right)  # (N)
        context = encoded.sentences.index_select(0, sentences)
        return Queries(runs, torch.zeros_like(position), before, after, context, kinds)

    def classify_polarity(self, encoded: Encoded, queries: Queries) -> tuple[Tensor, Tensor]:
        """(Q, 3) logits, with one for a third party from brand heads; and (N) attention to opinion words."""
        runs, features = queries.runs, encoded.features
        places = torch.stack([queries.match, queries.before.relu(), queries.after.relu()])  # (3, N)
        shares = torch.cat([self.focus_share[:, None], -self.decay.exp()], 1).to(places.dtype)  # (HEADS, 3)
        salience = encoded.salience.index_select(0, runs.tokens).T
        weights = runs.softmax(shares @ places + salience)  # (HEADS, N)
        heads = weighted_bags(features, runs.tokens, runs.starts, weights)  # (Q, HEADS * F)
        hidden = self._linear(self.from_attention, self._dropout(heads))  # (Q, H)
        hidden += self._linear(self.from_sentence, queries.context)
        hidden += self.query_bias.index_select(0, queries.kinds)
        layers = [self.polarity, self.third_party] if self.sizes.brand else [self.polarity]
        logits = torch.cat([self._linear(layer, hidden.relu()) for layer in layers], 1)
        return logits.to(places.dtype), weights[0]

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

        keys_end = width + self.sizes.keys
        return Table(rows(slice(width)), rows(slice(width, keys_end)), rows(slice(keys_end, None)))

    def for_serving(self) -> "Network":
        return copy.deepcopy(self).eval().requires_grad_(False)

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

    def _head(self, layers: nn.Sequential, inputs: Tensor) -> Tensor:
        return self._linear(layers[2], self._linear(layers[0], inputs).relu()).to(self._precise)

    def _features(
        self, table: Tensor | ByteRows, windows: Windows, cues: Tensor, reaches: Sequence[tuple[Tensor, int]],
        token_sentences: Tensor,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        """(T, F), scaled by the cues around: "good" can count less after a far "not". And (S, F) maxima."""
        sentences = len(reaches[0][0]) - 1
        if self.sizes.cues:
            context = shares_around(cues.float().relu(), reaches, exact=not self.training)  # (T, 4C)
            gains = GATE_SCALE * self.gate
            if isinstance(table, ByteRows):
                return gated_window_sums(table, windows, context, gains, token_sentences, sentences)
        features: Tensor = self.rescale(*window_sums(table, windows, [self.sizes.features])).relu()
        features = gated(features, context, gains) if self.sizes.cues else features
        return features, max_by(token_sentences, features, sentences)

    def _windows(self, ids: Tensor, token_sentences: Tensor, sentences: int) -> Windows:
        """Padding between sentences keeps a window within its own."""
        window = self.sizes.window
        reach = window // 2
        slots = torch.arange(ids.numel(), device=ids.device).add_(token_sentences, alpha=reach)  # (T)
        padded = ids.new_zeros(ids.numel() + reach * (sentences + 1)).scatter_(0, slots + reach, ids * window)
        return Windows(padded, slots, window)


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _likeliest_aspects(logits: Tensor, post_logits: Tensor, sentence_posts: Tensor) -> Tensor:
    """(S, A) mask: the highest logit of each post that is not neutral."""
    best = torch.where(post_logits.argmax(1) == NEUTRAL, torch.inf, -torch.inf).to(logits.dtype)  # (P)
    best.scatter_reduce_(0, sentence_posts, logits.amax(1), "amax")
    return logits == best.index_select(0, sentence_posts)[:, None]


def _likeliest_clauses(logits: Tensor, parents: Tensor, sentences: Tensor, aspects: Tensor) -> Tensor:
    """(2, G): for aspects of sentences, the clause that shows each most, and the aspect."""
    runs = Runs.between(*(torch.searchsorted(parents, edge) for edge in (sentences, sentences + 1)))
    return torch.stack([runs.argmax(logits[runs.tokens, runs.broadcast(aspects)].sigmoid()), aspects])


def _runs_around(flags: Tensor, tokens: Tensor) -> Tensor:
    """(Q, 2): the range of flagged tokens that each token lies in, which is empty if it is not flagged."""
    gaps = functional.pad(~flags, (1, 0), value=True).cumsum(0)  # equal along a run and the gap before it
    own = gaps.index_select(0, tokens + 1)
    first, end = torch.searchsorted(gaps, own), torch.searchsorted(gaps, own, right=True) - 1
    return torch.stack([first, end.where(flags.index_select(0, tokens), first)], 1)


def _chunks(rows: Tensor, size: int) -> list[Tensor]:
    return [rows] if rows.shape[0] <= size else list(rows.split(size))
