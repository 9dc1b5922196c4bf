"""Rewrites the packaged hashes of the public test sets: python -m training.bundled.list_tests CORPORA"""

import sys
from pathlib import Path

import numpy as np

from training.bundled.corpora import fingerprints_of_tests
from training.holdout import KNOWN_TESTS

if __name__ == "__main__":
    np.save(KNOWN_TESTS, np.array(sorted(fingerprints_of_tests(Path(sys.argv[1]))), np.uint64))
