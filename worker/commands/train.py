from functools import partial
from pathlib import Path

import click

from absa_nn.results import GENERAL
from worker.cli import device_option, epochs_option, model_option, out_option


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@out_option
@click.option(
    "--arch", type=click.Choice(["cnn"]), default="cnn", show_default=True, help="The kind of network."
)
@click.option(
    "--domain", default=GENERAL, show_default=True, metavar="NAME", help="The files' domain, known or new."
)
@model_option
@click.option(
    "--test", "test_files", multiple=True, type=click.Path(path_type=Path), metavar="FILE",
    help="A test set of your own, whose texts must not be trained on. Repeatable.",
)  # fmt: skip
@epochs_option
@device_option
def command(
    files: tuple[Path, ...], out: Path, arch: str, domain: str, model: Path | None,
    test_files: tuple[Path, ...], epochs: int | None, device: str,
) -> None:  # fmt: skip
    """Train a model on labelled files.

    It starts from the bundled model, or from --model. Texts that are in a public test set are dropped.
    Run the same command again to resume from the last finished epoch.

    \b
    Example: absa train restaurants.xml --domain restaurants --out my-model
    """
    from absa_nn.folder import BUNDLED, ModelFolder
    from training.device import use_device
    from training.report import describe
    from training.tune import tune

    notify = partial(click.echo, err=True)
    base = ModelFolder.load(model or BUNDLED)
    scores = tune(base, files, test_files, domain, out, epochs, use_device(device), notify)
    click.echo(
        f"Validation: {describe(scores)}" if scores else "Too little data to hold any out for validation"
    )
    click.echo(f"Saved the model in {out}")
