"""The `absa` command: finds the subcommands, and turns a user's error into one line."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import click

from absa_nn import AbsaError
from worker.cli import commands
from worker.memory import collect_seldom

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="ABSA_CONFIG",
    metavar="FILE",
    help="The settings, in TOML. ABSA_* variables override it.",
)
model_option = click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A model folder, or `accurate` or `accurate:THRESHOLD`. [default: the bundled model]",
)
device_option = click.option(
    "--device", default="auto", show_default=True, envvar="ABSA_DEVICE", help="auto, cpu, cuda or cuda:N."
)
out_option = click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to save the model.",
)
epochs_option = click.option(
    "--epochs", type=click.IntRange(min=1), help="Passes over the data. [default: to suit it]"
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has had enough
        except AbsaError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="absa")
def main() -> None:
    """Real-time brand monitoring: posts in from Kafka, opinions out, aggregates in Redis."""
    collect_seldom()
