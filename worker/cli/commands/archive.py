"""`absa archive`"""

from pathlib import Path

import click

from worker.cli import config_option


@click.group()
def command() -> None:
    """Back up and restore the archive of posts."""


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
def backup(file: Path, config: Path | None) -> None:
    """Write the whole archive to FILE, whether or not `absa serve` is running."""
    import shutil
    import tempfile

    from absa_nn import AbsaError
    from worker.cli.remote import Serve, archive_or_serve, has_archive
    from worker.settings import load_settings
    from worker.store.archive.backup import back_up, check

    settings = load_settings(config)
    if not has_archive(settings):
        raise AbsaError(f"there is no archive in {settings.archive_path}: run this where `absa serve` runs")
    # An earlier backup stays until this one is whole.
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".absa-") as scratch:
        (partial := Path(scratch, file.name)).touch(mode=0o600)
        with archive_or_serve(settings) as archive, partial.open("wb") as out:
            if isinstance(archive, Serve):
                with archive.open("/archive/backup") as response:
                    shutil.copyfileobj(response, out)
            else:
                out.writelines(back_up(archive))
        check(partial)
        partial.replace(file)
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
def restore(file: Path, config: Path | None) -> None:
    """Fill an empty archive from FILE, with `absa serve` stopped. It goes on from the backup's offsets."""
    from worker.agents.archive_folder import find_folder
    from worker.settings import load_settings
    from worker.store.archive import backup
    from worker.store.archive.database import Archive

    find_folder(settings := load_settings(config))
    with Archive(settings) as archive:
        backup.restore(archive, file)
        click.echo(f"Restored {archive}.")
