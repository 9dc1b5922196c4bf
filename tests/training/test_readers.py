import pytest

from absa_nn import AbsaError
from training.documents import AspectLabel, TargetLabel
from training.readers import read_corpus


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_text(content, "utf-8")
        corpus = read_corpus(tmp_path / name, "shops")
        return corpus, [passage for document in corpus.documents for passage in document.passages]

    return read


def test_semeval_2016_keeps_reviews_repeats_and_empty_sentences(read):
    corpus, passages = read(
        "a.xml",
        """<Reviews><Review><sentences><sentence><text>Tea good, tea bad.</text><Opinions>
        <Opinion category="DRINKS#QUALITY" polarity="Positive" target="tea" from="-1" to="2"/>
        <Opinion category="DRINKS#QUALITY" polarity="conflict" target="tea" from="10" to="13"/>
        <Opinion category="DRINKS#PRICES" polarity="" target="NULL"/>
        </Opinions></sentence><sentence OutOfScope="TRUE"><text/></sentence>
        </sentences></Review></Reviews>""",
    )
    assert len(corpus.documents) == 1
    assert [passage.aspects["shops"] for passage in passages] == [
        [AspectLabel("DRINKS#QUALITY", "positive", (0, 3)), AspectLabel("DRINKS#QUALITY", None, (10, 13))],
        [],
    ]
    assert corpus.notices == ["line 4: skipped a label whose polarity is ''"]


def test_a_file_of_terms_has_no_aspect_task(read):
    _, (passage,) = read(
        "a.xml",
        """<sentences><sentence><text>Nice lamp.</text><aspectTerms>
        <aspectTerm term="lamp" polarity="positive" from="5" to="9"/></aspectTerms></sentence></sentences>""",
    )
    assert (passage.aspects, passage.targets) == ({}, (TargetLabel(((5, 9),), "positive", False),))


def test_tass_spans_may_nest_lack_an_entity_or_lack_a_label(read):
    corpus, (passage,) = read(
        "a.xml",
        '<tweets><tweet>El <sentiment polarity="N">plan de <sentiment polarity="P">Ana</sentiment>'
        '</sentiment> y <sentiment aspect="x">eso</sentiment>.</tweet></tweets>',
    )
    assert passage.text == "El plan de Ana y eso."
    assert {(passage.text[slice(*t.spans[0])], t.polarity) for t in passage.targets} == {
        ("plan de Ana", "negative"),
        ("Ana", "positive"),
    }
    assert len(corpus.notices) == 1


def test_dong_fills_in_every_use_of_the_target(read):
    _, (passage,) = read("a.raw", "$T$ is n't $T$\nbig co\n-1\n")
    assert (passage.text, passage.targets) == (
        "big co isn't big co",
        (TargetLabel(((0, 6), (13, 19)), "negative", True),),
    )


def test_a_topic_is_found_as_a_hashtag_and_two_point_files_say_so(read):
    corpus, (passage,) = read(
        "a.tsv", "1\tbig co\tpositive\tI\\u2019m for #BigCo &amp; you\t\n2\tx\toff topic\tx\n"
    )
    assert (passage.text, passage.targets[0].spans) == ("I’m for #BigCo & you", ((8, 14),))
    assert corpus.two_point and len(corpus.notices) == 1


def test_a_triplet_may_hold_an_unescaped_apostrophe(read):
    _, (passage,) = read("a.txt", "J'aime l'eau####[['l'eau', 'drinks quality', 'POS']]\n")
    assert passage.aspects["shops"] == [AspectLabel("DRINKS#QUALITY", "positive", (7, 12))]


def test_xml_cannot_pull_in_another_file(read, tmp_path):
    (tmp_path / "other").write_text("private")
    declaration = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{(tmp_path / "other").as_uri()}">]>'
    _, (passage,) = read(
        "a.xml", f"{declaration}<sentences><sentence><text>a &e;</text></sentence></sentences>"
    )
    assert "private" not in passage.text


@pytest.mark.parametrize(
    ("name", "content"), [("a.xml", "<Reviews><Review>"), ("a.txt", "hello"), ("a.txt", "")]
)
def test_an_unreadable_file_is_named(read, name, content):
    with pytest.raises(AbsaError, match=f"cannot read .*{name}"):
        read(name, content)


def test_the_english_restaurant_test_set_has_its_published_counts(shared):
    corpus = read_corpus(shared / "data/semeval2016/test/restaurants_test_english.xml", "r")
    labels = [passage.aspects["r"] for document in corpus.documents for passage in document.passages]
    distinct = sum(len({label.aspect for label in each}) for each in labels)
    assert (len(labels), sum(map(len, labels)), distinct) == (676, 859, 743)
