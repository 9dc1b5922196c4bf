from pathlib import Path

import click

from absa_nn import AbsaError
from worker.cli import device_option, model_option


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--domain", metavar="NAME", help="The file's domain. [default: the one with most of its aspects]"
)
@model_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@device_option
def command(file: Path, domain: str | None, model: Path | None, as_json: bool, device: str) -> None:
    """Score a model on a labelled file, in percent.

    FILE is CSV or JSON Lines as `absa train` takes them, SemEval or TASS XML, or in the format of Dong,
    SemEval-2017 Task 4, XLM-T, M-ABSA, OATS or the airline tweets. With --domain general, its aspects are
    mapped onto the general ones.

    \b
    Example: absa evaluate restaurants_test.xml --domain restaurants
    """
    import orjson

    from absa_nn.models.registry import load_model
    from training.device import use_device
    from training.evaluate import evaluate, has_labels, read_for
    from worker.ingest.files.labelled import read_labelled

    scorer = load_model(model, use_device(device))
    corpus, domain = read_for(scorer, file, domain, read_labelled)
    for notice in corpus.notices:
        click.echo(f"{file}: {notice}", err=True)
    if not has_labels(corpus):
        raise AbsaError(f"{file} has no labels to score against")
    scores = evaluate(scorer, corpus, domain, progress=True)
    if as_json:
        click.echo(orjson.dumps({**vars(scores), "domain": domain, "model": scorer.name}))
    else:
        click.echo(f"{scorer.name}, {domain}: {scores.describe()}")
        if scores.aspect_f1 is not None:
            click.echo("Aspects found in a sentence with no opinion, or marked OutOfScope, count as errors.")
