import sys
from functools import partial
from pathlib import Path

import click

from worker.cli import device_option, model_option
from worker.extras import require_extra

SYSTEMS = ("insight", "gti")


@click.command()
@click.argument("corpora", type=click.Path(path_type=Path))
@click.option(
    "--out", default="reproduced", show_default=True, type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR", help="Where to keep the models, the tables and the plot.",
)  # fmt: skip
@click.option("--only", type=click.Choice(SYSTEMS), help="Just one of the two systems.")
@click.option(
    "--vectors", type=click.Path(path_type=Path), metavar="FILE",
    help="English word vectors in GloVe's text format, for INSIGHT-1's two unconstrained runs.",
)  # fmt: skip
@model_option
@device_option
def command(
    corpora: Path, out: Path, only: str | None, vectors: Path | None, model: Path | None, device: str
) -> None:
    """Train and score both papers' systems, beside the published figures and the default model.

    CORPORA holds semeval2016/ and stompol/, laid out as training/README.md says. Run the same command again
    to resume: a model that is finished is not trained again.

    \b
    Example: absa reproduce corpora --vectors glove.840B.300d.txt
    """
    require_extra("train")
    from tqdm import tqdm

    from absa_nn.models.registry import load_model
    from training.device import use_device
    from training.papers.plot import plot
    from training.papers.reproduce import reproduce
    from training.papers.tables import tables

    chosen, notify = use_device(device), partial(tqdm.write, file=sys.stderr)
    systems = [only] if only else SYSTEMS
    results = reproduce(corpora, out, systems, vectors, load_model(model, chosen), chosen, notify)
    report = tables(results)
    click.echo(report)
    (out / "tables.md").write_text(f"{report}\n", "utf-8")
    plot(results, out / "plot.svg")
    notify(f"Saved the models, tables.md and plot.svg in {out}")
