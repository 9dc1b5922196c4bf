"""With default settings: how soon a killed worker is back, and whether a worker's memory levels off."""

import os
import time
from contextlib import contextmanager

import click
import psutil

from tests.faults import traffic
from tests.faults.checker import PATIENCE_S
from tests.faults.deployment import deployed
from worker.local.stack import scratch_folder
from worker.local.stack.launch import absa_process

STOCK_BROKER = {"group.initial.rebalance.delay.ms": 3000, "group.min.session.timeout.ms": 6000}
RESTART_TARGET_S = 15
SPANS = 10
ALLOWED_GROWTH = 1.02  # of the second half's peak over the first half's


@click.command(help=__doc__)
@click.option("--restarts", default=5, show_default=True)
@click.option("--minutes", default=20.0, show_default=True)
@click.option("--rate", default=300, show_default=True, help="Posts a second.")
def main(restarts, minutes, rate):
    failures = []
    if restarts and max(time_restarts(restarts, rate)) > RESTART_TARGET_S:
        failures.append(f"a restart took over {RESTART_TARGET_S} s")
    if minutes:
        peaks = soak(minutes, rate)
        if max(peaks[SPANS // 2 :]) > ALLOWED_GROWTH * max(peaks[: SPANS // 2]):
            failures.append("the memory has not levelled off")
    if failures:
        raise click.ClickException(", and ".join(failures))


@contextmanager
def one_worker(rate, **options):
    """`absa worker` as a user starts it, under traffic. The run must leave the checker content."""
    with (
        scratch_folder() as folder,
        deployed(folder, seed=1, rate=rate, **options) as site,
        absa_process("worker", "--config", site.config, log=folder / "worker.log") as worker,
    ):
        worker.wait_until(lambda: "Joined the group" in worker.log.read_text(), PATIENCE_S)
        with site.sender.flowing():
            yield site, worker
        verdict = site.check()
    click.echo(verdict)
    assert verdict.is_clean


def time_restarts(count, rate):
    times = []
    with one_worker(rate, kafka=STOCK_BROKER) as (site, worker):
        for _ in range(count):
            time.sleep(3)
            killed_at = time.monotonic()
            worker.restart()
            time.sleep(1)  # so that every partition has something that the dead worker never saw
            site.wait_for_commits()
            committing = time.monotonic() - killed_at
            site.wait_for_counts()
            times.append(time.monotonic() - killed_at)
            click.echo(
                f"After SIGKILL: every partition committed in {committing:.1f} s, "
                f"and counted in {times[-1]:.1f} s (load {os.getloadavg()[0]:.1f})"
            )
    return times


def soak(minutes, rate):
    """The worker's peak memory in each span of the run."""
    peaks = []
    with one_worker(rate, messages=traffic.ever_new) as (site, worker):
        site.sender.burst_every_s = 1  # fewer transactions, which take most of the CPU at this rate
        process = psutil.Process(worker.pid)
        process.cpu_percent()
        start = time.monotonic()
        for span in range(1, SPANS + 1):
            sizes = []
            while not sizes or time.monotonic() < start + span * minutes * 60 / SPANS:
                time.sleep(1)
                worker.check()
                sizes.append(process.memory_info().rss / 1e6)
            peaks.append(max(sizes))
            click.echo(
                f"{span * minutes / SPANS:4.0f} min {site.sender.sent:9,} posts  "
                f"resident {min(sizes):.1f} to {max(sizes):.1f} MB  "
                f"{process.cpu_percent():.0f}% of a core (load {os.getloadavg()[0]:.1f})"
            )
    return peaks


if __name__ == "__main__":
    main()
