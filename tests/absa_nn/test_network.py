"""The packed, folded network against a plain one: an ordinary convolution, a sentence at a time."""

import random

import pytest
import torch
from lxml import etree
from torch.nn import functional

from absa_nn import Analyzer
from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.cnn.kernels import product_by_rows
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import FAR, FIRST_ASPECT_QUERY, GATE_SCALE, NEAR, Packed, Table
from absa_nn.models.folder import BUNDLED
from worker.bench.gpu import agreement


class InFloat32(Cnn):
    """The network as it is trained: no rounded table, and no half precision."""

    def __init__(self, folder):
        super().__init__(folder, torch.device("cpu"))
        self.network, self._table = folder.network, folder.network.fold(folder.embeddings)


@pytest.fixture(scope="module")
def folder():
    return CnnFolder.load(BUNDLED)


@pytest.fixture(scope="module")
@torch.no_grad()
def in_float32(folder):
    return InFloat32(folder)


def plain_network(folder, post, aspect):
    """The post's logits, and each sentence's logit and polarity logits for one aspect."""
    network, sizes = folder.network, folder.network.sizes
    padded = [functional.pad(ids, (sizes.window // 2,) * 2) for ids in post]
    channels = [network.convolution(folder.embeddings[ids].T).T for ids in padded]  # each (T, channels)
    parts = [each.split([sizes.features, *sizes.signals], 1) for each in channels]
    cues, lengths = torch.cat([each[4] for each in parts]).relu(), list(map(len, post))
    owners, places = torch.arange(len(post)).repeat_interleave(torch.tensor(lengths)), torch.arange(len(cues))
    ahead, is_own = places - places[:, None], owners == owners[:, None]  # (T, T)
    reaches = is_own & (ahead.abs() <= NEAR), ahead.abs() <= FAR
    sums = torch.cat(
        [(reach & side).float() @ cues for reach in reaches for side in (ahead < 0, ahead > 0)], 1
    )
    gates = 1 + GATE_SCALE * network.gate * (sums / (1 + sums)).repeat(1, sizes.features // sums.shape[1])
    gated = (torch.cat([each[0] for each in parts]).relu() * gates.relu()).split(lengths)
    pooled = torch.stack([features.amax(0) for features in gated])
    detected, polarities = [], []
    for own, features, (_, keys, salience, step, *_) in zip(pooled, gated, parts, strict=True):
        sentence = torch.cat([own, pooled.mean(0)])
        detected.append(sentence @ network.aspect_weight[aspect] + network.aspect_bias[aspect])
        match, position = keys @ network.aspect_query[aspect], functional.softplus(step[:, 0]).cumsum(0)
        offset = position - match.softmax(0) @ position
        distance = torch.stack([(-offset).relu(), offset.relu()], 1) @ network.decay.exp().T
        attention = (salience + match[:, None] * network.focus_share - distance).softmax(0)  # (T, HEADS)
        hidden = network.from_attention((attention.T @ features).flatten())
        hidden += network.from_sentence(sentence) + network.query_bias[FIRST_ASPECT_QUERY + aspect]
        polarities.append(network.polarity(hidden.relu()))
    return network.post_polarity(torch.cat([pooled.amax(0), pooled.mean(0)])), detected, polarities


@torch.inference_mode()
def test_packing_and_folding_give_the_plain_networks_logits(folder, in_float32):
    model, rng, aspect = in_float32, random.Random(0), 11
    lengths = [[rng.choice((1, 2, 3, 8, 20, 150)) for _ in range(rng.randint(1, 4))] for _ in range(150)]
    posts = [[torch.tensor([rng.randrange(1, 3000) for _ in range(n)]) for n in post] for post in lengths]
    sentences = [ids for post in posts for ids in post]
    arrays = (
        torch.cat(sentences),
        torch.tensor([0, *map(len, sentences)]).cumsum(0),
        torch.tensor([at for at, post in enumerate(posts) for _ in post]),
    )
    encoded = model.encode(Packed(*arrays, len(posts)))
    every = torch.arange(len(sentences))
    queries, _ = model.network.locate_aspects(encoded, every, torch.full_like(every, aspect))
    fast = (
        encoded.post_logits,
        model.network.detect_aspects(encoded, slice(aspect, aspect + 1))[:, 0],
        model.network.classify_polarity(encoded, queries)[0][:, :3],
    )

    whole, detected, polarities = zip(*(plain_network(folder, post, aspect) for post in posts), strict=True)
    plain = [
        torch.stack(whole),
        *(torch.stack([x for post in part for x in post]) for part in (detected, polarities)),
    ]
    for ours, theirs in zip(fast, plain, strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)
    assert torch.equal(fast[0].argmax(1), plain[0].argmax(1))
    assert torch.equal(fast[2].argmax(1), plain[2].argmax(1))


@pytest.mark.parametrize("domain", ["general", "restaurants"])
def test_the_table_of_bytes_keeps_the_labels(analyzer, in_float32, made_up, domain):
    texts, mentions = made_up
    served, plain = (
        each.analyze(texts, domain, mentions=mentions) for each in (analyzer, Analyzer(in_float32))
    )
    assert agreement(served, plain) >= 0.993


def test_the_table_of_bytes_keeps_the_labels_of_real_tweets(analyzer, in_float32, shared):
    tweets = etree.parse(shared / "data/stompol/stompol-test.xml").iter("tweet")
    texts = ["".join(tweet.itertext()) for tweet in tweets]
    texts += [
        text[cut:] for text in texts for cut in range(10, 80, 10)
    ]  # enough that one label is far from 0.1%
    assert agreement(analyzer.analyze(texts), Analyzer(in_float32).analyze(texts)) >= 0.993


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(("is_compiled", "outputs"), [(True, 64), (True, 11), (False, 64)])
def test_a_row_of_a_product_has_the_same_bits_in_any_batch(device, dtype, is_compiled, outputs):
    random_numbers = torch.Generator().manual_seed(0)
    inputs = torch.rand(2500, 320, generator=random_numbers).to(device, dtype)
    weight = torch.randn(outputs, 320, generator=random_numbers).to(device)
    with torch.inference_mode(is_compiled):
        whole = product_by_rows(inputs, weight)
        torch.testing.assert_close(whole, inputs.float() @ weight.T, atol=3e-2, rtol=1e-3)
        for rows in (0, 1, 2, 3, 17, 1025):
            assert torch.equal(product_by_rows(inputs[5 : 5 + rows], weight), whole[5 : 5 + rows])


@pytest.mark.parametrize("lengths", [[], [1], [3, 1, 70, 2, 2, 130, 9]])
def test_the_compiled_loops_encode_as_torch_does(folder, lengths):
    """Torch's form is what a GPU runs. It gets the same rounded table, so only halves differ."""
    model, random_numbers = Cnn(folder, torch.device("cpu")), torch.Generator().manual_seed(0)
    ids = torch.randint(1, 3000, (sum(lengths),), generator=random_numbers)
    posts = torch.arange(len(lengths)) // 2 * 2  # every other post is empty
    tokens = Packed(ids, torch.tensor([0, *lengths]).cumsum(0), posts, len(lengths) + 1)
    table, _ = model.table_for(tokens)
    sizes, rows = folder.network.sizes, slice(15_000)
    widths = sizes.features, sizes.keys, sum(sizes.signals[1:])
    unpacked = Table._make(
        each.values[rows, :width] * each.scales[rows, None] for each, width in zip(table, widths, strict=True)
    )
    with torch.no_grad():
        plain = model.network.encode(unpacked, tokens)
    with torch.inference_mode():
        served = model.encode(tokens)
        every = torch.arange(len(ids))
        served, plain = (list(each._replace(match=each.match(every, every % 7))) for each in (served, plain))
    torch.testing.assert_close(served, plain, atol=2e-2, rtol=1e-2, check_dtype=False)
