import pytest

from tests.deploy.api_server import api_server
from tests.deploy.manifests import K8S, VARIANTS, find, render, workloads


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, certificates):
    with api_server(tmp_path_factory.mktemp("kubernetes"), certificates) as kubectl:
        kubectl("apply", "-k", K8S / "base")  # the Jobs need its namespace
        yield kubectl


def pod_of(workload):
    """As its controller would make it. It is on pods that the level is enforced."""
    template, claims = workload["spec"]["template"], workload["spec"].get("volumeClaimTemplates", [])
    names = [claim["metadata"]["name"] for claim in claims]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    spec = template["spec"] | {"volumes": template["spec"].get("volumes", []) + volumes}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"], "spec": spec}


def create_pods(kubectl, pods, **options):
    return kubectl("create", "--dry-run=server", "-f", "-", input=pods, **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_variant_applies_with_no_warning_and_its_pods_are_admitted(kubectl, variant):
    kubectl("apply", "--validate=strict", "-k", K8S / variant)
    create_pods(kubectl, [pod_of(workload) for workload in workloads(render(variant))])


def test_the_namespace_enforces_restricted(kubectl):
    pod = pod_of(find(render("base"), "Deployment", "absa-worker"))
    del pod["spec"]["securityContext"]
    assert 'violates PodSecurity "restricted' in create_pods(kubectl, [pod], check=False).stderr
