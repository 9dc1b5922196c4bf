"""The real worker, with faults to order and a model that needs no torch: launcher.py CONFIG [STEP SIGNAL].

After that step of its first commit of records, the worker sends itself that signal.
The model raises on a text with BOOM, hangs on one with HANG, and raises on all while CONFIG.broken exists.
"""

import math
import os
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from runpy import run_path

import absa_nn
from absa_nn.columns import Findings
from worker.cli import main
from worker.kafka.transactions import TransactionalWriter


class FaultyAnalyzer:
    name, device, domains = "faulty@0", "cpu", ("general",)
    batch_bytes = math.inf
    broken = staticmethod(lambda: False)

    @classmethod
    def load(cls, folder, device):
        analyzer = cls()
        if folder:  # a promoted one, which holds only its name
            analyzer.name = (folder / "name.txt").read_text().strip()
        return analyzer

    def check(self):
        pass

    def check_domain(self, domain):
        assert domain in self.domains

    def tabulate(self, texts, domain, subjects, mentions, keywords):
        if self.broken() or any("BOOM" in text for text in texts):
            raise RuntimeError(f"cannot cope with {texts}")
        if "HANG" in texts:
            threading.Event().wait()
        results = [
            absa_nn.Result(
                "neutral", dict.fromkeys(filter(None, [subject, *(m.name for m in found)]), "neutral"), []
            )
            for subject, found in zip(subjects, mentions.by_text(len(texts)), strict=True)
        ]
        return Findings.of(results)


def signal_after(step, number):
    original, commit = getattr(TransactionalWriter, step), TransactionalWriter.commit
    pending, with_records = [number], set()

    async def noting(writer, outputs):
        if any(output.records for output, _ in outputs.values()):
            with_records.add(writer)
        await commit(writer, outputs)

    async def wrapped(writer, *arguments):
        await original(writer, *arguments)
        if pending and writer in with_records:
            print("signalling", flush=True)
            os.kill(os.getpid(), pending.pop())

    TransactionalWriter.commit = noting
    setattr(TransactionalWriter, step, wrapped)


if __name__ == "__main__":
    config = Path(sys.argv[1])
    FaultyAnalyzer.broken = config.with_suffix(".broken").exists
    absa_nn.Analyzer = FaultyAnalyzer
    for name, value in run_path(Path(__file__).with_name("intervals.py"))["SHORT_INTERVALS"].items():
        module, _, constant = name.rpartition(".")
        assert hasattr(import_module(module), constant), name
        setattr(import_module(module), constant, value)
    if sys.argv[2:]:
        signal_after(sys.argv[2], signal.Signals[sys.argv[3]])
    main(["worker", "--config", str(config)])
