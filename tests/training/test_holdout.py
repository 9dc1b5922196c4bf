from training.documents import Document, Passage
from training.holdout import fingerprint, fingerprints, known_tests, split_off, without
from training.readers import read_corpus


def test_copies_and_translations_of_a_test_text_are_dropped():
    excluded = {fingerprint("@ann The café isn't bad! https://a.co/1")}
    passages = (
        Passage("RT @user the cafe is n't bad"),
        Passage("El café no está mal", original="The café isn't bad"),
        Passage("The café is bad"),
    )
    assert without([Document(passages), Document(passages[:1])], excluded) == [Document(passages[2:])]


def test_copies_fall_on_one_side_of_the_validation_split():
    training, validation = split_off(Document((Passage(f"text {n % 200}"),)) for n in range(400))
    assert validation and not fingerprints(training) & fingerprints(validation)


def test_the_packaged_list_covers_the_contests_test_sets(shared):
    paths = [*shared.glob("data/semeval2016/test/*.xml"), shared / "data/stompol/stompol-test.xml"]
    known = known_tests()
    assert len(paths) == 12
    assert all(fingerprints(read_corpus(path, "any").documents) <= known for path in paths)
