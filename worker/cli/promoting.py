"""Promoting a model, and going back. A model that could not serve the inputs is refused."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from absa_nn import AbsaError
from worker.kafka.promotions import live_folder, promote, read_promotions, set_promotions
from worker.settings import Settings

if TYPE_CHECKING:
    from absa_nn import Analyzer

# How the advice of `absa teach` begins, in its report and so in the model's card.
TOO_EARLY, WORSE = "Too early to tell", "Keep the live model"


async def load_live(settings: Settings) -> "Analyzer":
    """The model that the workers run."""
    from absa_nn import Analyzer

    async with live_folder(settings) as folder:
        return Analyzer.load(folder, device=settings.device)


def try_model(settings: Settings, folder: Path | None) -> str:
    """Its name."""
    from absa_nn import Analyzer

    analyzer = Analyzer.load(folder, device="cpu")
    for domain in {source.domain for source in settings.inputs}:
        analyzer.analyze(["Great food, rude staff."], domain)
    return analyzer.name


async def promote_folder(settings: Settings, folder: Path) -> None:
    from absa_nn.models.folder import FILES, read_folder

    standing = await read_promotions(settings)
    read_folder(folder, lambda _: None)  # a model's name is no folder
    files = {file: (folder / file).read_bytes() for file in FILES}
    name = try_model(settings, folder)
    if advice := _advice_against(folder):
        click.echo(f"Warning: `absa teach` did not advise promoting this model. {advice}", err=True)
    await promote(settings, name, files)
    was = standing[-1].name if standing else _configured(settings)
    click.echo(f"Promoted {name}: new posts get its labels within seconds, and old ones by `absa reanalyze`.")
    click.echo(f"`absa promote --undo` goes back to {was}.")


def _advice_against(folder: Path) -> str | None:
    from training.card import CARD

    card = folder / CARD
    lines = card.read_text("utf-8", errors="replace").splitlines() if card.is_file() else []
    return next((line for line in map(str.strip, lines) if line.startswith((TOO_EARLY, WORSE))), None)


async def undo(settings: Settings) -> None:
    if not (standing := await read_promotions(settings)):
        raise AbsaError(f"no model is promoted: {_configured(settings)} is live")
    undone = standing.pop()
    await set_promotions(settings, standing, [undone])
    live = standing[-1].name if standing else _configured(settings)
    click.echo(f"Went back to {live}. What {undone.name} labelled stays, until `absa reanalyze`.")


async def list_promotions(settings: Settings) -> None:
    lines = [
        f"{each.name}, promoted {datetime.fromtimestamp(each.at / 1000, UTC):%Y-%m-%d %H:%M} UTC"
        for each in reversed(await read_promotions(settings))
    ]
    for number, line in enumerate([*lines, _configured(settings)]):
        click.echo(f"{'Before' if number else 'Live'}: {line}")


def _configured(settings: Settings) -> str:
    return f"the settings' model ({settings.model})" if settings.model else "the bundled model"
