import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

from absa_nn.models.insight.network import Classifier
from absa_nn.models.insight.packed import Predictor
from absa_nn.models.insight.settings import Settings
from absa_nn.models.insight.words import PADDING, Sentences, Vocabulary
from training.documents import AspectLabel
from training.papers.insight.steps import DECAY, EPSILON, PackedSteps, PaddedSteps
from training.papers.insight.tasks import aspect_classes, aspect_targets

WORDS = 60
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
NETWORKS = {
    "aspects": lambda settings: Classifier.for_aspects(settings, WORDS, 3),
    "one space": lambda settings: Classifier.for_polarity(settings, WORDS),
    "two spaces": lambda settings: Classifier.for_polarity(settings, WORDS, 6),
}


def made_up(lengths, rng, kind):
    sentences = Sentences.of([rng.integers(1, WORDS, length).tolist() for length in lengths])
    return sentences, None if kind == "aspects" else torch.from_numpy(rng.integers(0, 6, (len(lengths), 3)))


def test_the_defaults_are_the_published_sizes():
    aspects, polarity = NETWORKS["aspects"](Settings()), NETWORKS["one space"](Settings())
    assert [each.weight.shape for each in aspects.convolutions] == [(100, 300, w) for w in (3, 4, 5)]
    assert [each.weight.shape for each in polarity.convolutions] == [(100, 600, w) for w in (4, 5, 6)]
    settings = Settings()
    assert (settings.batch, settings.tokens, settings.dropout, settings.epochs) == (10, 100, 0.5, 15)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", NETWORKS)
def test_the_packed_path_gives_the_padded_networks_answers(kind, device):
    torch.manual_seed(0)
    network = NETWORKS[kind](Settings()).eval()
    lengths = [0, 1, 2, 5, 20, *range(93, 101)]  # near 100 the overhanging and all-padding windows run out
    sentences, aspects = made_up(lengths, np.random.default_rng(0), kind)
    expected = network(torch.from_numpy(sentences.padded(100)), aspects).softmax(1).detach().numpy()
    found = Predictor(network, torch.device(device)).probabilities(
        sentences, np.arange(len(lengths)), None if aspects is None else aspects.numpy()
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("steps", [PackedSteps, PaddedSteps])
@pytest.mark.parametrize("kind", NETWORKS)
def test_the_shortcuts_give_the_weights_of_dense_adadelta_on_the_padded_network(kind, steps):
    torch.manual_seed(0)
    plain = NETWORKS[kind](Settings(tokens=12, dimensions=8, filters=5)).double()
    quick, rng = steps(copy.deepcopy(plain)), np.random.default_rng(0)
    optimiser = torch.optim.Adadelta(plain.parameters(), rho=DECAY, eps=EPSILON, foreach=False)
    for step in range(20):
        sentences, aspects = made_up(rng.integers(0, 13, 3), rng, kind)
        targets = torch.randn(3, 3, dtype=torch.float64).softmax(1)
        torch.manual_seed(step)  # the same dropout
        quick.step(sentences, aspects, targets)
        torch.manual_seed(step)
        functional.cross_entropy(plain(torch.from_numpy(sentences.padded(12)), aspects), targets).backward()
        for weight in plain.parameters():
            weight.grad = weight.grad.to_dense()
        optimiser.step()
        optimiser.zero_grad()
        torch.testing.assert_close(quick.network().state_dict(), plain.state_dict(), rtol=0, atol=1e-12)
    assert not plain.words.weight[PADDING].any()


def test_an_aspects_vector_is_the_mean_of_its_known_tokens():
    network, words = NETWORKS["two spaces"](Settings()), Vocabulary(["food", "style", "options"])
    tokens = torch.from_numpy(words.encode_aspects(["FOOD#STYLE_OPTIONS", "FOOD#NEW", "NEW#NEW"]))
    rows = network.aspect_words.weight[words.ids(words.rows)]
    expected = torch.stack([rows.mean(0), rows[0], torch.zeros(300)])
    torch.testing.assert_close(network.aspect_vectors(tokens), expected)


def test_targets_share_one_evenly_with_other_for_rare_aspects_and_none_for_no_aspect():
    sentences = [["A"]] * 4 + [["A", "A", "rare"], ["rare"], ["A", "rare", "rarer"], []]
    labels = [[AspectLabel(aspect, "positive") for aspect in each] for each in sentences]
    classes = aspect_classes(labels)
    assert classes == ["A", "rare"]  # OTHER is emitted as the commonest that it replaced
    expected = [[1 / 2, 1 / 2, 0], [0, 1, 0], [1 / 3, 2 / 3, 0], [0, 0, 1]]
    torch.testing.assert_close(aspect_targets(labels, classes)[4:], torch.tensor(expected))
