"""`absa serve`, with traps in its writes: python -m tests.faults.archivist CONFIG PORT.

A file in the folder `traps` arms the moment that it is named for. There, the process gets SIGKILL.
The file `corrections unchecked` is only removed, once they have all been checked.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from worker.cli import main
from worker.revisions import corrector
from worker.store.archive.database import Archive


def set_traps(folder):
    insert, publish, check = Archive.insert_raw, corrector.publish_corrections, corrector.Corrector.check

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

    async def publish_and_reach(settings, producer, corrections):
        await publish(settings, producer, corrections)
        if any(corrections.values()):
            reach("after override")

    async def check_and_tell(self):
        await check(self)
        (folder / "corrections unchecked").unlink(missing_ok=True)

    Archive.insert_raw = around
    corrector.publish_corrections, corrector.Corrector.check = publish_and_reach, check_and_tell


if __name__ == "__main__":
    config = Path(sys.argv[1])
    set_traps(config.with_name("traps"))
    main(["serve", "--config", str(config), "--port", sys.argv[2]])
