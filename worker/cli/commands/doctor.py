from pathlib import Path

import click

from worker.cli import config_option

COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the findings as a JSON list.")
@config_option
def command(as_json: bool, config: Path | None) -> None:
    """Check the settings, Redis, the archive, the model, Kafka and the inputs' messages, and say what to fix.

    It is safe beside running workers. The exit status is 1 if it finds a fault; a warning leaves it 0.
    """
    import asyncio
    import json

    from worker.cli.doctor import Finding
    from worker.cli.doctor.examine import examine

    async def gather() -> list[Finding]:
        findings = []
        async for finding in examine(config):
            findings.append(finding)
            if not as_json:
                status = click.style(f"{finding.status:7}", fg=COLOURS[finding.status])
                click.echo(f"{status} {finding.subject}: {finding.message}")
        return findings

    findings = asyncio.run(gather())
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings]))
    if faults := sum(finding.status == "fault" for finding in findings):
        raise click.ClickException(f"faults to fix: {faults}")
