"""The model `accurate`: the bundled CNN, and an untrained teacher on a tiny base model."""

import copy
from dataclasses import replace
from pathlib import Path

import orjson
import pytest
import torch
from torch._subclasses import FakeTensorMode
from transformers import XLMRobertaModel

from absa_nn import AbsaError, Analyzer
from absa_nn.analyzer import BATCH_BYTES
from absa_nn.columns import Posts
from absa_nn.errors import ModelBroken
from absa_nn.models import registry
from absa_nn.models.cascade.model import LONGEST_POST, Cascade
from absa_nn.models.cnn.network import Packed, Sizes
from absa_nn.models.folder import read_folder
from absa_nn.models.transformer import blocks, encoder, pretrained
from absa_nn.models.transformer.model import Transformer
from absa_nn.models.transformer.pretrained import Base
from absa_nn.names import BASE_FOLDER_VARIABLE
from tests.absa_nn.test_devices import needs_gpu, records
from tests.tiny_base import LAYERS, WIDTH, write_tiny_base
from training.bundled import teacher
from training.documents import AspectLabel, Corpus, Document, Passage, TargetLabel
from training.evaluate import mark
from worker.settings import load_settings

CPU = torch.device("cpu")
SWEDISH = "Maten var god men personalen var otrevlig och vi fick vänta länge på notan."


@pytest.fixture(scope="module")
def texts(made_up):
    return made_up[0][:120]


@pytest.fixture(scope="module")
def cnn(analyzer):
    return analyzer._model


@pytest.fixture(scope="module")
def base(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("base")
    write_tiny_base(folder, sorted({word for text in texts for word in text.lower().split()}))
    return Base(str(folder), "main", LAYERS, adapted=1, rank=4)


@pytest.fixture(scope="module")
def learner(base, cnn):
    """The teacher as it is trained, with adapters that matter."""
    made = teacher.Teacher(base, Sizes(WIDTH, 1, 32, 5, 16, brand=16), cnn.domains, CPU).float().eval()
    for weight in made.adapters().values():
        torch.nn.init.normal_(weight, std=0.125)
    return made


@pytest.fixture(scope="module")
def folder(learner, texts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    learner.save(learner.domains, [Document((Passage(text),)) for text in texts], folder)
    return folder


@pytest.fixture(scope="module")
def served(folder):
    return registry.load_model(folder, CPU)


@pytest.fixture
def at(cnn, served):
    return lambda threshold: Analyzer(Cascade(cnn, served, threshold))


def packed(model, texts, device=CPU):
    return model.prepare(Posts.of(texts, None, None, None), "general").model_input(device).tokens


def parts(results):
    return [result.model.partition("/")[2] for result in results]


def test_the_bundled_teacher_is_small_and_knows_the_cnns_domains(cnn):
    stored = read_folder(registry.TEACHER, lambda stored: stored)
    assert sum(file.stat().st_size for file in registry.TEACHER.iterdir()) < 25e6
    assert replace(Base(**stored.config["base"]), digest="") == teacher.BASE
    assert stored.domains.keys() == cnn.domains.keys()
    assert set(stored.domains["general"].aspects) == set(cnn.domains["general"].aspects)


def test_the_threshold_goes_from_no_post_to_all_and_the_rest_keep_the_cnns_results(at, analyzer, texts):
    none, some, every = (at(threshold).analyze(texts) for threshold in (0, 0.4, 1))
    assert [replace(result, model=None) for result in none] == analyzer.analyze(texts)
    assert (set(parts(none)), set(parts(some)), set(parts(every))) == (
        {"cnn"},
        {"cnn", "teacher"},
        {"teacher"},
    )
    for part, result, first, second in zip(parts(some), some, none, every, strict=True):
        assert replace(result, model=None) == replace(first if part == "cnn" else second, model=None)
    assert len({at(threshold).name for threshold in (0, 0.4, 1)}) == 3


def test_the_teacher_takes_what_the_cnn_cannot_read_but_nothing_empty_or_overlong(at, analyzer):
    assert analyzer.analyze([SWEDISH])[0].unread
    (result,) = at(0.001).analyze([SWEDISH])
    assert (parts([result]), result.unread, result.lang) == (["teacher"], False, "sv")
    assert parts(at(1).analyze(["", "so so " * LONGEST_POST, "\x01", "so so"])[:2]) == ["cnn", "cnn"]


def test_records_name_what_labelled_them_and_are_the_same_in_any_batch(at, analyzer, texts, monkeypatch):
    accurate = at(0.4)
    expected = records(accurate, texts)
    found, plain = ([orjson.loads(each[2]) for each in own] for own in (expected, records(analyzer, texts)))
    assert {record["model"] for record in found} == {f"{accurate.name}/cnn", f"{accurate.name}/teacher"}
    assert set.intersection(*map(set, found)) == set.intersection(*map(set, plain))
    for budget, count in (2000, len(texts)), (1, 25):
        monkeypatch.setitem(BATCH_BYTES, "cpu", budget)
        assert records(accurate, texts[:count]) == expected[:count]


def test_scoring_takes_each_posts_marks_from_the_part_that_labels_it(cnn, served, texts):
    labels = {"restaurants": [AspectLabel("FOOD#QUALITY", "positive")]}
    target = (TargetLabel(((0, 3),), "negative", is_entity=False),)
    corpus = Corpus([Document((Passage(text.strip(), labels, target),), "neutral") for text in texts[:40]])
    none, some, every = (mark(Cascade(cnn, served, each), corpus, "restaurants") for each in (0, 0.4, 1))
    assert none == mark(cnn, corpus, "restaurants") != some != every
    assert all(own in either for own, *either in zip(some, none, every, strict=True))


def test_the_encoder_is_the_transformers_librarys(base):
    ids = torch.arange(10, 30)
    ours = encoder.Encoder(base, lambda _, *weights: encoder.frozen_linear(*weights), CPU, torch.float32)
    found = ours(Packed(ids, torch.tensor([0, 7, 20]), torch.tensor([0, 1]), 2))[0]
    theirs = XLMRobertaModel.from_pretrained(base.name)
    wanted = [theirs(torch.tensor([[0, *own, 2]])).last_hidden_state[0, 1:-1] for own in (ids[:7], ids[7:])]
    torch.testing.assert_close(found[1:21], torch.cat(wanted), atol=1e-4, rtol=0)


@torch.inference_mode()
def test_serving_in_int8_or_in_a_gpus_layout_gives_the_embeddings_of_training(
    learner, served, texts, monkeypatch
):
    tokens = packed(served, texts)
    wanted = learner.embed(tokens)[0]
    assert (served._encoder(tokens)[0] - wanted).abs().max() < 0.1
    monkeypatch.setitem(blocks.WIDTH_STEP, "cpu", blocks.WIDTH_STEP["cuda"])
    torch.testing.assert_close(learner.embed(tokens)[0], wanted, atol=1e-4, rtol=0)
    unadapted = encoder.Encoder(learner._base, teacher.Adapted, CPU, torch.float32)
    assert (unadapted(tokens)[0] - wanted).abs().max() > 0.5


def test_every_tensor_is_made_on_the_models_device(at, texts):
    expected = records(at(0.4), texts[:30])
    with torch.device("meta"):
        assert records(at(0.4), texts[:30]) == expected


def test_the_teacher_loads_and_encodes_in_halves_on_a_simulated_gpu(folder, served, texts, monkeypatch):
    """Fake tensors hold no data, but refuse a mix of devices or of types."""
    stored, tokens, gpu = read_folder(folder, copy.copy), packed(served, texts[:8]), torch.device("meta")
    for table in blocks.WIDTH_STEP, blocks.BLOCK_CELLS:
        monkeypatch.setitem(table, "cpu", table["cuda"])
    laid_out = list(blocks.blocks_of(tokens))
    monkeypatch.setattr(encoder, "blocks_of", lambda _: laid_out)
    monkeypatch.setitem(blocks.WIDTH_STEP, "meta", blocks.WIDTH_STEP["cuda"])
    model = Transformer(stored, gpu)
    assert {weight.dtype for weight in model._encoder.parameters()} == {torch.float16}
    with FakeTensorMode(allow_non_fake_inputs=True), torch.inference_mode():
        encoded = model.encode(Packed(*(each.to(gpu) for each in tokens[:3]), tokens.posts))
        encoded = encoded._replace(match=encoded.match(*[encoded.sentence_starts[:1]] * 2))
    assert {each.device for each in encoded} == {gpu}


@needs_gpu
def test_a_gpu_gives_the_embeddings_of_training_and_labels_every_post(folder, learner, texts, monkeypatch):
    monkeypatch.setattr(registry, "TEACHER", folder)
    accurate = Analyzer.load("accurate:1", device="cuda")
    on_gpu = accurate._model.teacher
    with torch.inference_mode():
        found = on_gpu._encoder(packed(on_gpu, texts, on_gpu.device))[0].cpu()
        assert (found - learner.embed(packed(on_gpu, texts))[0]).abs().max() < 0.1
    assert {orjson.loads(each[2])["model"] for each in records(accurate, texts)} == {
        f"{accurate.name}/teacher"
    }


def test_a_teacher_that_fails_on_any_post_is_not_blamed_on_one(at, monkeypatch):
    monkeypatch.setattr(encoder.Layer, "forward", None)
    assert parts(at(0.001).analyze(["I love it"])) == ["cnn"]
    with pytest.raises(ModelBroken, match="fails on any text"):
        at(0.001).analyze([SWEDISH])


def test_the_name_is_taken_in_place_of_a_folder(folder, cnn, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "TEACHER", folder)
    monkeypatch.setitem(registry.ARCHITECTURES, "cnn", lambda *_: cnn)
    (config := tmp_path / "absa.toml").write_text('model = "accurate:0.7"')
    assert registry.load_model(load_settings(config, {}).model, CPU).threshold == 0.7
    for wrong in "accurate:1.5", "accurate:", "accurate:-1", "accurate:nan", "accurate:0,5":
        with pytest.raises(AbsaError, match="from 0 to 1"):
            Analyzer.load(wrong)
    with pytest.raises(AbsaError, match="is two models"):
        read_folder(Path("accurate"), copy.copy)


def test_with_no_network_the_error_says_what_to_fetch(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.delenv(BASE_FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    with pytest.raises(
        AbsaError, match=f"{teacher.BASE.name}.*{teacher.BASE.revision}.*{BASE_FOLDER_VARIABLE}"
    ):
        Analyzer.load("accurate", device="cpu")


def test_a_folder_that_lacks_the_base_model_or_holds_another_is_refused(folder, tmp_path, monkeypatch):
    monkeypatch.setenv(BASE_FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(AbsaError, match=r"has no model\.safetensors"):
        Analyzer.load(folder, device="cpu")
    write_tiny_base(tmp_path, ["word"], seed=1)
    with pytest.raises(AbsaError, match=r"model\.safetensors is not"):
        Analyzer.load(folder, device="cpu")
