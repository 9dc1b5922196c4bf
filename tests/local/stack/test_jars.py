"""The first run's download, from a tiny Maven repository on loopback."""

import functools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from absa_nn import AbsaError
from worker.local.stack import programs

JARS = {f"{artifact}-{version}.jar": artifact.encode() for _, artifact, version in programs.ARTIFACTS}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    root = tmp_path / "repository"
    for group, artifact, version in programs.ARTIFACTS:
        folder = root.joinpath(*group.split("."), artifact, version)
        folder.mkdir(parents=True)
        (folder / f"{artifact}-{version}.jar").write_bytes(artifact.encode())
        (folder / f"{artifact}-{version}.pom").write_text(
            f"<project><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
            f"<version>{version}</version></project>"
        )
    handler = functools.partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("MAVEN_REPOSITORY", f"http://me:secret@127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield root
        server.shutdown()


def contents(folder):
    return {jar.name: jar.read_bytes() for jar in folder.iterdir()}


def test_first_runs_side_by_side_each_get_every_jar(repository):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: contents(programs.kafka_jars()), range(4))) == [JARS] * 4


def test_later_runs_need_no_repository(repository):
    programs.kafka_jars()
    shutil.rmtree(repository)
    assert contents(programs.kafka_jars()) == JARS


def test_failed_download_is_explained_without_secrets_and_spoils_no_later_run(repository, tmp_path):
    jar = next(repository.rglob("slf4j*.jar"))
    hidden = jar.rename(tmp_path / "hidden")
    with pytest.raises(AbsaError, match="cannot fetch Apache Kafka") as failure:
        programs.kafka_jars()
    assert "secret" not in str(failure.value)

    hidden.rename(jar)
    assert contents(programs.kafka_jars()) == JARS


def test_half_written_files_of_a_killed_run_are_not_used(repository, tmp_path):
    left_over = tmp_path / "cache" / "absa" / f"kafka-{programs.KAFKA_VERSION}.partial" / "maven"
    shutil.copytree(repository, left_over)
    for jar in left_over.rglob("*.jar"):
        jar.write_bytes(b"")
    assert contents(programs.kafka_jars()) == JARS
