"""The corpora that posts are drawn from, and how many from each."""

import csv
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree


class Row(NamedTuple):
    text: str
    stratum: str = ""  # stars or a polarity: each is drawn equally, while it lasts
    original: str = ""  # of a translation


Reader = Callable[[Path], Iterable[Row]]


class Source(NamedTuple):
    name: str
    lang: str
    quota: int
    about: str
    files: str
    read: Reader


def lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n").split("\n")


def tidy(text: str) -> str:
    text = re.sub(r"\\u(?!d[89a-f])([0-9a-f]{4})", lambda code: chr(int(code[1], 16)), text)
    text = re.sub(r"[\ufeff\u200b\x00-\x08]", "", html.unescape(text).replace("<br />", "\n"))
    return re.sub(r"\s+", lambda gap: "\n" if "\n" in gap[0] else " ", text).strip()


def detokenised(text: str) -> str:
    text = re.sub("-R[RS]B-", ")", re.sub("-L[RS]B-", "(", text))
    text = re.sub(r" (?=n't\b)| (?=' ?(?:s|t|m|d|re|ve|ll)\b)| (?=[.,!?;%)]|: )|(?<=[($]) ", "", text)
    return re.sub(r"(?<=\w') (?=(?:s|t|m|d|re|ve|ll)\b)", "", text)


def _untokenised(read: Reader) -> Reader:
    return lambda path: (row._replace(text=detokenised(row.text)) for row in read(path))


def _table(text: str, stratum: str = "", delimiter: str = ",") -> Reader:
    def read(path: Path) -> Iterator[Row]:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for row in csv.DictReader(file, delimiter=delimiter):
                yield Row(row[text] or "", (row.get(stratum) or "")[:12])

    return read


def columns(text: int, stratum: int) -> Reader:
    return lambda path: (
        Row(cells[text], cells[stratum]) for cells in (line.split("\t") for line in lines(path))
    )


def _plain(path: Path) -> Iterator[Row]:
    return (Row(line.partition("####")[0]) for line in lines(path))


def _elements(tag: str) -> Reader:
    return lambda path: (Row("".join(found.itertext())) for found in ElementTree.parse(path).iter(tag))


def _whole_reviews(path: Path) -> Iterator[Row]:
    for review in ElementTree.parse(path).iter("Review"):
        yield Row(" ".join(sentence.text or "" for sentence in review.iter("text")))


def _airline(path: Path) -> Iterator[Row]:
    moods, reasons = _table("text", "airline_sentiment")(path), _table("negativereason")(path)
    for row, reason in zip(moods, reasons, strict=True):  # complaints are two strata of four
        yield Row(row.text, "flight" if re.search("Flight|Luggage", reason.text) else row.stratum)


BRANDS = re.compile(
    r"microsoft|amazon|apple|google|ip(hone|ad|od)|ios$|windows|xbox|wii|psp|ps4|kindle|sony|nintendo|nokia|"
    r"galaxy|moto g|ibm|oracle|lexus|bentley|nike|netflix|t-mobile|ihop|metlife|monsanto|disney|bbc|minecraft"
)


def _brand_topics(path: Path) -> Iterator[Row]:
    for _, topic, _, text, *_ in (line.split("\t") for line in lines(path)):
        if BRANDS.search(topic):
            yield Row(text)


def filled_in(path: Path) -> Iterator[tuple[str, str]]:
    """The text and the term of each three-line record."""
    rows = lines(path)
    return ((text.replace("$T$", term), term) for text, term in zip(rows[::3], rows[1::3], strict=False))


def _brand_targets(path: Path) -> Iterator[Row]:
    return (Row(text) for text, term in filled_in(path) if BRANDS.search(term))


def _medicines(path: Path) -> Iterator[Row]:
    for field in ("benefitsReview", "sideEffectsReview", "commentsReview"):
        yield from _table(field, "rating")(path)


def wisesight(path: Path) -> Iterator[Row]:
    return (Row(row["texts"], row["category"]) for row in map(json.loads, lines(path)))


def polemo(path: Path) -> Iterator[Row]:
    for line in lines(path):
        text, _, label = line.strip('"').replace('""', '"').rpartition(" __label__")
        yield Row(
            re.sub(r"(ł[ao]?|li|ły|by) (e?m|e?ś|śmy|ście|bym?)\b", r"\1\2", text), label
        )  # split-off endings


def _hindi(path: Path) -> Iterator[Row]:
    return (Row(line.split("#")[1]) for line in lines(path) if "#" in line)


def _translated(path: Path) -> Iterator[Row]:
    for row, english in zip(_plain(path), _plain(path.parent.parent / "en" / path.name), strict=True):
        # Spaces in the Japanese give the labelled terms away.
        text = re.sub(r" (?=[^ -~])|(?<=[^ -~]) ", "", row.text) if path.parent.name == "ja" else row.text
        yield Row(text, original=english.text)


_APP = "App reviews. The brand: the app and its maker"
_SHOP = "Shop reviews. The brand: the product, its maker and its seller"
_FOOD = "Restaurant reviews. The brand: the restaurant"
_NAMED = "Tweets. The brand: the company or product named, the first if several"
_CHURN = "Messages to a telecom's chatbot. The brand: the writer's present provider"
_ANY = (
    "Posts on anything. The brand: the company, product, show, team, party or public figure "
    "that a post is mainly about; many have none"
)
_XLM_T = (
    ("ar", "arabic", 600), ("de", "german", 1000), ("es", "spanish", 600), ("fr", "french", 600),
    ("hi", "hindi", 400), ("it", "italian", 800), ("pt", "portuguese", 1000),
)  # fmt: skip

# Training splits and unsplit corpora only.
SOURCES = (
    Source("airline-tweets", "en", 2600, "Tweets to airlines. The brand: the airline addressed first",
           "airline-tweets/Tweets.csv", _airline),
    Source("semeval2017", "en", 1600, _NAMED, "semeval2017/twitter-2016train-CE.tsv", _brand_topics),
    Source("dong2014", "en", 600, _NAMED, "dong2014/train.raw", _untokenised(_brand_targets)),
    Source("youtube-spam", "en", 400, "Comments on music videos. The brand: the song, video and artist",
           "youtube-spam/*.csv", _table("CONTENT", "label")),
    Source("isarcasm", "en", 200, _ANY, "isarcasm/train.En.csv", _table("tweet", "sarcastic")),
    Source("churn-en", "en", 150, _CHURN, "churn-chatbot/en.tsv", columns(0, -1)),
    Source("en-apps", "en", 1600, _APP, "en-apps/reviews.csv", _table("text", "app")),
    Source("apps-maalej", "en", 600, _APP, "app-review-kinds/maalej.csv", _table("review", "rating")),
    Source("apps-pan", "en", 600, _APP, "app-review-kinds/pan.csv", _table("review", "class")),
    Source("banking77", "en", 600, "Messages to a bank's support. The brand: the bank",
           "banking77/train.csv", _table("text", "category")),
    Source("cfpb", "en", 200, "Complaints to a regulator; XXXX masks. The brand: the firm complained of",
           "cfpb/complaints.csv", _table("Consumer complaint narrative")),
    Source("en-clothing", "en", 600, _SHOP, "en-clothing/reviews.csv", _table("Review Text", "Rating")),
    Source("en-skincare", "en", 600, _SHOP, "en-skincare/reviews.csv", _table("Review_Text")),
    Source("en-medicines", "en", 400, "Patients on benefits, side effects or use. The brand: the medicine",
           "en-medicines/train.csv", _medicines),
    Source("steam", "en", 150, "Game reviews. The brand: the game and its maker",
           "steam-aspects/train.csv", _table("cleaned_review")),
    Source("en-phone", "en", 600, _SHOP, "unlabelled/en-amazon-phone/*.csv", _table("review", "sentiment")),
    Source("en-zomato", "en", 600, _FOOD, "unlabelled/en-restaurants-zomato/*.csv",
           _table("Review", "Rating")),
    Source("dmaste", "en", 700, _SHOP, "dmaste/*/train.txt", _untokenised(_plain)),
    *(Source(f"xlm-t-{lang}", lang, count, _ANY, f"xlm-t/{folder}/train_text.txt", _plain)
      for lang, folder, count in _XLM_T),
    Source("stompol", "es", 400, "Tweets on politics. The brand: the party or politician named first",
           "stompol/stompol-train-tagged.xml", _elements("tweet")),
    Source("th-wisesight", "th", 2200, "Social posts. The brand: the company or product mainly spoken of",
           "th-wisesight/train.jsonl", wisesight),
    Source("id-smsa", "id", 1000, _ANY, "id-smsa/train.tsv", _untokenised(columns(0, 1))),
    Source("id-telecom", "id", 200, "Tweets. The brand: the mobile operator, masked as <PROVIDER_NAME>",
           "id-telecom-tweets/tweets.csv", _table("Text Tweet")),
    Source("churn-de", "de", 200, _CHURN, "churn-chatbot/de.tsv", columns(0, -1)),
    Source("fr-insurance", "fr", 1400, "Reviews of insurers. The brand: the insurer",
           "fr-insurance/reviews.csv", _table("avis", "note")),
    Source("ru-bank-app", "ru", 1200, "Reviews of a bank's app. The brand: the bank and its app",
           "ru-bank-app/reviews.csv", _table("Content", "Rating")),
    Source("id-tokopedia", "id", 800, _SHOP, "id-tokopedia/reviews.csv",
           _table("Customer Review", "Customer Rating")),
    Source("id-cars", "id", 200, "Car reviews. The brand: the car named first, and its maker",
           "casa/train.csv", _untokenised(_table("sentence"))),
    Source("id-hotels", "id", 200, "Hotel reviews. The brand: the hotel", "hoasa/train.csv",
           _table("review")),
    Source("pl-doctors", "pl", 1000, "Sentences on doctors. The brand: the doctor or clinic reviewed",
           "pl-polemo-medicine/train.txt", _untokenised(polemo)),
    Source("it-hotels", "it", 800, "Sentences on hotels. The brand: the hotel", "absita2018/train.csv",
           _table("sentence", delimiter=";")),
    Source("zh-shopping", "zh", 800, "Reviews. The brand: the device and its seller, or the hotel",
           "unlabelled/zh-shopping/*.csv", _table("review", "label")),
    Source("zh-takeaway", "zh", 400, "Takeaway reviews. The brand: the restaurant and its delivery",
           "unlabelled/zh-takeaway/*.csv", _table("review", "label")),
    Source("tr-shopping", "tr", 800, _SHOP, "unlabelled/tr-shopping/*.csv", _table("Metin", "Durum", ";")),
    Source("ar-shopping", "ar", 400, _SHOP, "unlabelled/ar-reviews/PROD.csv", _table("text", "polarity")),
    Source("ar-restaurants", "ar", 200, _FOOD, "unlabelled/ar-reviews/RES1.csv", _table("text", "polarity")),
    Source("es-restaurants", "es", 400, _FOOD, "semeval2016/train/restaurants_train_spanish.xml",
           _whole_reviews),
    Source("nl-reviews", "nl", 300, "Reviews. The brand: the restaurant, or the phone and its seller",
           "semeval2016/train/*_dutch.xml", _whole_reviews),
    Source("hi-products", "hi", 200, "Sentences from press reviews. The brand: the product reviewed",
           "hindi-absa/aspect_term.txt", _hindi),
    *(Source(f"m-absa-{lang}", lang, count, f"Translated. {_SHOP}", f"m-absa/phone/{lang}/train.txt",
             _translated)
      for lang, count in (("ja", 400), ("pt", 300), ("de", 200), ("es", 200))),
)  # fmt: skip

# These have no training split, so their development splits are drawn only on request.
DEV_SOURCES = (
    Source("en-support-tweets", "en", 500, "Tweets to support accounts. The brand: the firm addressed",
           "en-support-tweets/dev.csv", _table("text")),
    Source("de-transport", "de", 1200, "Tweets on public transport. The brand: the operator, if any",
           "mobasa/dev.xml", _elements("text")),
)  # fmt: skip
