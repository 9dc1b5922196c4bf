"""`absa serve`, with traps in the archive's commit: python -m tests.faults.archivist CONFIG PORT.

A file in the folder `traps` arms the moment that it is named for. There, the process gets SIGKILL.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from worker.cli import main
from worker.store.archive.database import Archive


def set_traps(folder):
    insert = Archive.insert

    def reach(moment):
        with suppress(FileNotFoundError):
            (folder / moment).unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    def around(self, table, *rest):
        timer = threading.Timer(0.004, reach, [f"during {table}"])
        timer.start()
        try:
            insert(self, table, *rest)
        finally:
            timer.cancel()
        reach(f"after {table}")

    Archive.insert = around


if __name__ == "__main__":
    config = Path(sys.argv[1])
    set_traps(config.with_name("traps"))
    main(["serve", "--config", str(config), "--port", sys.argv[2]])
