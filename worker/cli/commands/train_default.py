from pathlib import Path

import click

from worker.cli import device_option, epochs_option, out_option
from worker.extras import require_extra


@click.command()
@click.argument("corpora", type=click.Path(path_type=Path))
@out_option
@click.option(
    "--leave-out", multiple=True, metavar="NAME",
    help="Use no corpus whose name contains NAME, to score on it as an unseen source. Repeatable.",
)  # fmt: skip
@click.option("--all-data", is_flag=True, help="Train on the validation sets too.")
@click.option(
    "--work", type=click.Path(path_type=Path), default="build/default-model", show_default=True,
    metavar="DIR", help="Where the teachers and their labels are kept (1 GB). Delete it to make them again.",
)  # fmt: skip
@click.option(
    "--start", type=click.Path(path_type=Path), metavar="DIR",
    help="Go on from this CNN, in place of training a first one.",
)  # fmt: skip
@click.option(
    "--teacher-reads", type=click.FloatRange(0, 1), default=1.0, show_default=True,
    help="The share of the transfer set that the teacher labels, which is slow. With 0 none is trained.",
)  # fmt: skip
@epochs_option
@device_option
def command(
    corpora: Path, out: Path, leave_out: tuple[str, ...], all_data: bool, work: Path, start: Path | None,
    teacher_reads: float, epochs: int | None, device: str,
) -> None:  # fmt: skip
    """Rebuild the bundled model from the public corpora.

    CORPORA is the folder that holds them, laid out as training/README.md says. Run the same command again to
    resume.
    """
    require_extra("train")
    from training.bundled.build import Recipe
    from training.device import use_device

    recipe = Recipe(corpora, work, use_device(device), leave_out, start, teacher_reads)
    for name, scores in recipe.build(out, all_data, epochs).items():
        click.echo(f"Validation, {name}: {scores.describe()}")
    click.echo(f"Saved the model in {out}")
