"""A stock Faust agent that analyses nothing: it parses each message and sends it on."""

import sys
from pathlib import Path

from worker.bench.baselines.stock import run_agent
from worker.settings import load_settings

if __name__ == "__main__":
    config = Path(sys.argv[1])
    run_agent(load_settings(config), config.parent, None)
