"""The packed, folded network against a plain one: an ordinary convolution, a sentence at a time."""

import random

import pytest
import torch
from torch.nn import functional

from absa_nn.folder import BUNDLED, ModelFolder
from absa_nn.model import Model
from absa_nn.network import FIRST_ASPECT_QUERY, HEADS, Packed

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def plain_network(folder, post, aspect):
    """The post's logits, and each sentence's logit and polarity logits for one aspect."""
    network, sizes = folder.network, folder.network.sizes
    padded = [functional.pad(ids, (sizes.window // 2,) * 2) for ids in post]
    channels = [network.convolution(folder.embeddings[ids].T).T for ids in padded]  # each (T, channels)
    pooled = torch.stack([each[:, : sizes.features].relu().amax(0) for each in channels])
    detected, polarities = [], []
    for own, each in zip(pooled, channels, strict=True):
        features, keys, salience, step = each.split([sizes.features, sizes.keys, HEADS, 1], 1)
        sentence = torch.cat([own, pooled.mean(0)])
        detected.append(sentence @ network.aspect_weight[aspect] + network.aspect_bias[aspect])
        match, position = keys @ network.aspect_query[aspect], functional.softplus(step[:, 0]).cumsum(0)
        offset = position - match.softmax(0) @ position
        distance = torch.stack([(-offset).relu(), offset.relu()], 1) @ network.decay.exp().T
        attention = (salience + match[:, None] * network.focus_share - distance).softmax(0)  # (T, HEADS)
        hidden = network.from_attention((attention.T @ features.relu()).flatten())
        hidden += network.from_sentence(sentence) + network.query_bias[FIRST_ASPECT_QUERY + aspect]
        polarities.append(network.polarity(hidden.relu()))
    return network.post_polarity(torch.cat([pooled.amax(0), pooled.mean(0)])), detected, polarities


@pytest.mark.parametrize("device", DEVICES)
@torch.inference_mode()
def test_the_fast_path_gives_the_plain_networks_labels(device):
    folder = ModelFolder.load(BUNDLED)
    model, rng, aspect = Model(folder, torch.device(device)), random.Random(0), 11
    lengths = [[rng.choice((1, 2, 3, 8, 20, 150)) for _ in range(rng.randint(1, 4))] for _ in range(150)]
    posts = [[torch.tensor([rng.randrange(1, 3000) for _ in range(n)]) for n in post] for post in lengths]
    sentences = [ids for post in posts for ids in post]
    arrays = (
        torch.cat(sentences),
        torch.tensor([0, *map(len, sentences)]).cumsum(0),
        torch.tensor([at for at, post in enumerate(posts) for _ in post]),
    )
    encoded = model.encode(Packed(*(array.to(device) for array in arrays), len(posts)))
    every = torch.arange(len(sentences), device=device)
    fast = (
        encoded.post_logits,
        model.network.detect(encoded, slice(aspect, aspect + 1))[:, 0],
        model.network.judge_aspects(encoded, every, torch.full_like(every, aspect)).logits,
    )

    whole, detected, polarities = zip(*(plain_network(folder, post, aspect) for post in posts), strict=True)
    plain = [
        torch.stack(whole),
        *(torch.stack([x for post in part for x in post]) for part in (detected, polarities)),
    ]
    for ours, theirs in zip(fast, plain, strict=True):
        torch.testing.assert_close(ours.float().cpu(), theirs, atol=1e-3, rtol=1e-3)
    assert torch.equal(fast[0].argmax(1).cpu(), plain[0].argmax(1))
    assert torch.equal(fast[2].argmax(1).cpu(), plain[2].argmax(1))
