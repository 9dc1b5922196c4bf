"""Fixtures for every test. Kafka and Redis are real; TEST_BROKER and TEST_REDIS_URL name running ones."""

import functools
import gc
import itertools
import os
import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import services
from worker.local.stack import Kafka, Redis, scratch_folder
from worker.local.stack.launch import absa_process, isolated_settings, write_config
from worker.memory import collect_seldom

os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's idle threads spin, and would starve the services
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
collect_seldom()

# A broker makes and syncs files for each partition, which on a disk takes twice as long.
SHM = Path("/dev/shm")
MEMORY = SHM if os.access(SHM, os.W_OK) and shutil.disk_usage(SHM).free > 8 * 2**30 else None
LONGEST_FIRST = ("faults", "replay", "web", "bench", "local", "agents", "main_job", "training", "archive")


def pytest_collection_modifyitems(items):
    """So that parallel runs end together. A folder stays whole, so that its servers start once."""
    ranks = {Path(__file__).with_name(folder): rank for rank, folder in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: min(ranks.get(folder, len(ranks)) for folder in item.path.parents))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the tests import


def pytest_unconfigure():
    gc.unfreeze()  # or Triton, which torch imports, reports its objects as leaked


@pytest.fixture(scope="session")
def shared():
    """The corpora and payloads, whose licences keep them out of this repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the corpora and payloads in ../shared, which are not part of the repository")
    return folder


@pytest.fixture(scope="session")
def service_folder():
    with scratch_folder(MEMORY) as folder:
        yield folder


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Where archives go by default, in place of the developer's own."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def broker(service_folder):
    """The address of a Kafka that all tests share."""
    if address := os.environ.get("TEST_BROKER"):
        yield address
    else:
        with Kafka(service_folder / "kafka") as kafka:
            yield kafka.broker


@pytest.fixture(scope="session")
def redis_url(service_folder):
    """The URL of a Redis that all tests share."""
    if url := os.environ.get("TEST_REDIS_URL"):
        yield url
    else:
        with Redis(service_folder / "redis") as redis:
            yield redis.url


@pytest.fixture(scope="session")
def load_bundled():
    from absa_nn.models.registry import load_model

    return functools.cache(functools.partial(load_model, None))


@pytest.fixture
def quick_loading(load_bundled, monkeypatch):
    """`Analyzer.load` reads the bundled model only once in this process. The test must not change it."""
    from absa_nn.models.registry import load_model

    def load(folder, device):
        return load_model(folder, device) if folder else load_bundled(device)

    monkeypatch.setattr("absa_nn.analyzer.load_model", load)


@pytest.fixture
def name():
    """This test's own, to start its topics, groups and key prefixes with."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def make_config(name, broker, redis_url, tmp_path):
    """Write a settings file for the shared services: make_config(entities={...}, kafka={"partitions": 2})."""
    numbers = itertools.count()

    def make(broker=broker, redis_url=redis_url, **overrides):
        values = isolated_settings(name, broker, redis_url, **overrides)
        return write_config(tmp_path / f"absa-{next(numbers)}.toml", values)

    return make


@pytest.fixture
def start_absa(tmp_path):
    """Start a command in the background: start_absa("worker", "--config", path). It ends with the test."""
    numbers = itertools.count()
    with ExitStack() as running:

        def start(*arguments, env=None):
            log = tmp_path / f"{arguments[0]}-{next(numbers)}.log"
            process = running.enter_context(absa_process(*arguments, log=log, env=env))
            running.callback(lambda: print(f"{log.name}:\n{log.read_text()[-4000:]}"))  # shown on a failure
            return process

        yield start


@pytest.fixture
def private_kafka():
    """A broker of this test's own, to kill and restart."""
    with scratch_folder(MEMORY) as folder, Kafka(folder / "kafka") as kafka:
        yield kafka


@pytest.fixture
def private_redis(tmp_path):
    """A Redis of this test's own, which comes back from a kill empty unless it was told to SAVE."""
    with Redis(tmp_path / "redis") as redis:
        yield redis


@pytest.fixture(scope="session")
def certificates(service_folder):
    return services.Certificates.create(service_folder / "certificates")


@pytest.fixture(scope="session")
def secure_kafka(service_folder, certificates):
    with services.secure_kafka(service_folder / "secure-kafka", certificates) as kafka:
        yield kafka


@pytest.fixture(scope="session")
def secure_redis(service_folder, certificates):
    with services.secure_redis(service_folder / "secure-redis", certificates) as redis:
        yield redis


@pytest.fixture(scope="session")
def redis_cluster(service_folder):
    """The three nodes of a Redis Cluster that all tests share."""
    with services.redis_cluster(service_folder / "cluster") as nodes:
        yield nodes
