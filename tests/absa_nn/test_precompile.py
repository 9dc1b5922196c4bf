import os
import subprocess
import sys

import pytest

from absa_nn.compiled_cache import CPU_LEVELS

LOOP = """
from absa_nn.compiled import vectorised

@vectorised
def twice(number):
    return 2 * number
"""
# Tests may run as root, whom no permission stops.
READ_ONLY = """
import errno, tempfile, llvmlite.binding as llvm

def refuse(*_, **__):
    raise OSError(errno.EROFS, "Read-only file system")

tempfile.TemporaryFile, has = refuse, llvm.get_host_cpu_features()
llvm.get_host_cpu_features = lambda: {name: has[name] for name in has if not name.startswith(%r)}
from loop import twice
print(twice(2), len(twice.stats.cache_misses), twice(2.5), len(twice.stats.cache_misses))
"""
COUNT_MISSES = """
from absa_nn import Analyzer
from absa_nn.compiled import LOOPS
from worker.local.demo import SAMPLE_POSTS

analyzer, texts = Analyzer.load(device="cpu"), SAMPLE_POSTS[0].read_text().splitlines()
analyzer.check()
for some in texts, texts[:1], ["ok"]:
    analyzer.analyze(some, subjects=["acme"] * len(some))
print(sum(len(loop.stats.cache_misses) for loop in LOOPS))
"""


@pytest.fixture
def python(tmp_path):
    env = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
    }
    return lambda *words: subprocess.check_output([sys.executable, *words], env=env, text=True).split()


def test_precompiled_code_is_used_on_another_cpu_with_no_folder_to_write_to(python, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    python("-c", "import absa_nn.precompile as p, loop; p.precompile(lambda: loop.twice(1))")
    assert 2 <= len(list(tmp_path.rglob("*.nbc"))) <= 1 + len(CPU_LEVELS)
    assert python("-c", READ_ONLY % "avx512") == ["4", "0", "5.0", "1"]


def test_an_edit_anywhere_in_the_package_outdates_compiled_code(python, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    edit = "import absa_nn.compiled_cache as c; c._sources_digest = str; "
    count = "from loop import twice; twice(1); print(len(twice.stats.cache_misses))"
    assert [python("-c", code) for code in (count, count, edit + count)] == [["1"], ["0"], ["1"]]


@pytest.mark.slow
def test_nothing_is_left_to_compile_after_precompiling(python):
    python("-m", "absa_nn.precompile")
    assert python("-c", COUNT_MISSES) == ["0"]
