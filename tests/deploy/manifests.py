"""The variants under deploy/k8s, as kubectl renders them."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
K8S = ROOT / "deploy/k8s"
VARIANTS = ["base", *sorted(f"overlays/{folder.name}" for folder in (K8S / "overlays").iterdir())]


def program(name):
    found = shutil.which(name, path=os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]]))
    return found or pytest.skip(f"needs {name}: see `make deploy-check` in docs/development.md")


@functools.cache
def render(variant):
    done = subprocess.run([program("kubectl"), "kustomize", K8S / variant], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def of_kind(resources, *kinds):
    return [resource for resource in resources if resource["kind"] in kinds]


def find(resources, kind, name):
    [found] = [resource for resource in of_kind(resources, kind) if resource["metadata"]["name"] == name]
    return found


def workloads(resources):
    return of_kind(resources, "Deployment", "StatefulSet", "Job")
