"""Fine-tuning without forgetting: the network is widened, and only new or relabelled weights are trained.

The added filters, keys and hidden units reach no aspect but those that the labels name. So every other
aspect, and every other domain, keeps its outputs.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.cnn.network import FIRST_ASPECT_QUERY, HEADS, Network, Packed, Sizes
from absa_nn.models.folder import Domain
from absa_nn.text.segment import segment
from training.documents import Document
from training.trainable import InitialWeights, TrainableCnn

ADDED = Sizes(embedding=16, window=0, features=64, keys=16, hidden=16)
DISABLED_BIAS = -1e4  # as a hidden unit's bias, keeps it at 0
L2_TO_START = 100.0  # towards where each weight began. Once an epoch, so more labels outweigh it.
GAIN, FLOOR = 3.0, 0.1  # a new filter starts at GAIN * (similarity to its word - FLOOR)


class WidenedCnn(TrainableCnn):
    def __init__(
        self, base: CnnFolder, domains: dict[str, Domain], documents: Sequence[Document],
        steps_an_epoch: float, dropout: float, token_dropout: float,
    ) -> None:  # fmt: skip
        passages = [passage for document in documents for passage in document.passages]
        network, is_new = widened(
            base.network, Sizes(*map(sum, zip(astuple(base.network.sizes), astuple(ADDED), strict=True)))
        )
        _initialise_filters(network, base, documents)
        vectors = functional.pad(base.embeddings, (0, ADDED.embedding))
        start = InitialWeights.from_folder(replace(base, embeddings=vectors, network=network))
        super().__init__(start, domains, dropout, token_dropout)
        self.projection.requires_grad_(False)

        named = {(name, label.aspect) for p in passages for name in p.aspects for label in p.aspects[name]}
        rows = torch.tensor([pair in named for pair in self.row_of])  # (A)
        queries = functional.pad(rows, (FIRST_ASPECT_QUERY, 0), value=any(p.targets for p in passages))
        self.share_among(rows)
        labels_posts = any(document.polarity for document in documents)
        for name, weight in self.network.named_parameters():
            name = name.removeprefix("parametrizations.").removesuffix(".original")
            match name.partition(".")[0]:
                case _ if name.endswith(".0.weight") and name.startswith(("aspect", "query")):
                    is_trained = torch.tensor(True)  # the parts that the named aspects share
                case "aspect_bias":
                    is_trained = rows
                case "aspect_weight" | "aspect_query":
                    is_trained = rows[:, None]
                case "query_bias":
                    is_trained = queries[:, None]
                    weight.data[:, -ADDED.hidden :] = DISABLED_BIAS * ~is_trained
                case "convolution" | "from_sentence" | "from_attention":
                    is_trained = (
                        is_new[name].reshape(len(weight), -1).all(1).view(-1, *[1] * (weight.dim() - 1))
                    )
                case "post_polarity" | "brand":
                    is_trained = torch.tensor(labels_posts)
                case "third_party":  # it serves every aspect
                    is_trained = torch.tensor(False)
                case _:
                    is_trained = is_new[name]
            weight.register_hook(
                partial(
                    _masked_gradient,
                    weight,
                    weight.detach().clone(),
                    is_trained,
                    L2_TO_START / steps_an_epoch,
                )
            )

    def embed(self, packed: Packed) -> tuple[Tensor, Packed]:
        embeddings, packed = super().embed(packed)
        old, added = embeddings.tensor_split([-ADDED.embedding], 1)
        return torch.cat([old.detach(), added], 1), packed


def _masked_gradient(
    weight: Tensor, start: Tensor, is_trained: Tensor, l2_to_start: float, gradient: Tensor
) -> Tensor:
    return (gradient + l2_to_start * (weight.detach() - start.to(weight.device))) * is_trained.to(
        weight.device
    )


@torch.no_grad()
def widened(old: Network, wanted: Sizes) -> tuple[Network, dict[str, Tensor]]:
    """A network of no smaller sizes that computes the same, and which entries of its weights are new."""
    sizes, wide = old.sizes, Network(wanted, len(old.aspect_bias))
    # Where the old entries go along an axis, by its old and new length. On other axes they come first.
    features, keys = torch.arange(sizes.features), torch.arange(sizes.keys)
    width, signals = wanted.features, torch.arange(sum(sizes.signals[1:])) + wanted.keys
    positions = {
        (len(old.convolution.weight), len(wide.convolution.weight)): torch.cat(
            [features, keys + width, signals + width]
        ),
        **{
            (n * sizes.features, n * width): torch.cat([features + i * width for i in range(n)])
            for n in (2, HEADS)
        },
    }
    is_new = {}
    for name, source in old.named_parameters():
        weight = wide.get_parameter(name)
        axes = [
            positions.get(pair, torch.arange(pair[0]))
            for pair in zip(source.shape, weight.shape, strict=True)
        ]
        if name.startswith(("convolution", "from_")):
            weight[axes[0]] = 0  # the new units start at random, and the old ones ignore them
        else:
            weight.zero_()
        kept = torch.meshgrid(*axes, indexing="ij")
        weight[kept] = source
        is_new[name] = torch.ones_like(weight, dtype=torch.bool).index_put_(kept, torch.tensor(False))
    return wide, is_new


@torch.no_grad()
def _initialise_filters(network: Network, base: CnnFolder, documents: Sequence[Document]) -> None:
    """Start each new filter as a detector of one discriminative word, and so of similar words."""
    passages = [passage for document in documents for passage in document.passages]
    aspects_seen: Counter[str] = Counter()
    tokens_seen: Counter[int] = Counter()
    together: Counter[tuple[int, str]] = Counter()
    for passage in passages:
        tokens = set(base.tokenizer.encode(segment([passage.text]).words).ids.tolist())
        aspects = {label.aspect for labels in passage.aspects.values() for label in labels}
        aspects_seen.update(aspects)
        tokens_seen.update(tokens)
        together.update((token, aspect) for token in tokens for aspect in aspects)
    association: Counter[int] = Counter()
    for (token, aspect), count in together.items():
        expected = tokens_seen[token] * aspects_seen[aspect] / len(passages)
        association[token] = max(association[token], (count - expected) / (expected + 1) ** 0.5)
    words = [token for token, _ in association.most_common(ADDED.features)]
    mean = base.embeddings.mean(0)
    centred = base.embeddings[words] - mean  # (W, E)
    directions = GAIN * centred / centred.square().sum(1, keepdim=True)
    filters = slice(base.network.sizes.features, base.network.sizes.features + len(words))
    convolution = network.convolution
    assert convolution.bias is not None
    convolution.weight[filters, : len(mean)] = 0
    convolution.weight[filters, : len(mean), network.sizes.window // 2] = directions
    convolution.bias[filters] = -directions @ mean - GAIN * FLOOR
