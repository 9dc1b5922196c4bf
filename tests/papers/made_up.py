"""Small corpora that any working classifier learns, and the command line to train on them."""

import itertools

from click.testing import CliRunner

from worker.cli import main

PARTS = {"BRAKES#QUALITY": ("brakes", "pads"), "SADDLE#RIDE_COMFORT": ("saddle", "seat")}
VERDICTS = {"positive": ("great", "superb"), "negative": ("awful", "poor")}
OPENINGS = ("Uphill", "In town", "Today", "On gravel", "At first", "Later", "Downhill", "At night")
SPANISH = {"P": ("es genial", "cumple siempre"), "N": ("es horrible", "no cumple"), "NEU": ("habla hoy",)}
SMALL = ("--set", "dimensions=24", "--set", "filters=16", "--set", "tokens=12", "--set", "dropout=0.1")


def absa(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def write_reviews(path, openings=OPENINGS):
    sentences = [
        f"<text>{opening} the {part} felt {word}.</text>"
        f'<Opinions><Opinion category="{aspect}" polarity="{polarity}"/></Opinions>'
        for (aspect, parts), (polarity, words) in itertools.product(PARTS.items(), VERDICTS.items())
        for opening, part, word in itertools.product(openings, parts, words)
    ]
    sentences += [f"<text>{o} we rode {where}.</text>" for o in openings for where in ("home", "off", "on")]
    return _write(path, "Reviews", (f"<sentence>{each}</sentence>" for each in sentences))


def write_tweets(path, openings=("Creo que", "Vaya,", "Ya ves:", "Dicen que", "Otra vez", "Pues")):
    tweets = (
        f'<tweet>{opening} <sentiment aspect="Propio_partido" entity="{party}" polarity="{polarity}">'
        f"{party}</sentiment> {verdict}</tweet>"
        for polarity, verdicts in SPANISH.items()
        for opening, party, verdict in itertools.product(openings, ("Azules", "Verdes"), verdicts)
    )
    return _write(path, "tweets", tweets)


def _write(path, root, children):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<{root}>{''.join(children)}</{root}>", "utf-8")
    return path
