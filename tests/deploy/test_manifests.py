"""What an API server does not check."""

import re

import pytest
from cloudcoil.models.keda import v1alpha1 as keda
from cloudcoil.models.prometheus_operator import v1 as monitoring

from tests.deploy.api_server import CUSTOM_KINDS
from tests.deploy.manifests import K8S, ROOT, VARIANTS, find, of_kind, render, workloads
from worker.settings import load_settings

SCHEMAS = dict(zip(CUSTOM_KINDS, (keda, monitoring), strict=True))


def everything():
    return [resource for variant in VARIANTS for resource in render(variant)]


def pods_of(resources):
    return [workload["spec"]["template"] for workload in workloads(resources)]


def test_custom_resources_fit_their_schemas():
    custom = [resource for resource in everything() if resource["apiVersion"] in SCHEMAS]
    assert {each["kind"] for each in custom} == {kind for kinds in CUSTOM_KINDS.values() for kind in kinds}
    for resource in custom:
        model = getattr(SCHEMAS[resource["apiVersion"]], resource["kind"])
        # A field that the schema lacks would be dropped on the way.
        assert (
            model.model_validate(resource).model_dump(by_alias=True, exclude_unset=True, mode="json")
            == resource
        )


def test_no_variant_brings_a_secret():
    assert of_kind(everything(), "Secret") == []
    for config_map in of_kind(everything(), "ConfigMap"):
        assert not re.search(r"(?i)(password|token)'?\s*[=:]", str(config_map["data"]))


def test_every_container_is_bounded_and_has_a_read_only_root():
    for pod in pods_of(everything()):
        [container] = pod["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert all({"cpu", "memory"} <= set(container["resources"][side]) for side in ("requests", "limits"))


def test_pods_run_as_the_images_user():
    user = re.search(r"^USER (\d+):", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
    ours = [pod["spec"] for pod in pods_of(everything()) if pod["spec"]["containers"][0]["name"] == "absa"]
    assert {spec["securityContext"]["runAsUser"] for spec in ours} == {int(user)}


@pytest.mark.parametrize(
    "variant", [each for each in VARIANTS if each not in ("overlays/doctor", "overlays/replay")]
)
def test_selectors_find_pods_and_settings_load_under_a_fixed_name(variant, tmp_path, monkeypatch):
    resources = render(variant)
    labels = [pod["metadata"]["labels"].items() for pod in pods_of(resources)]
    for resource in of_kind(resources, "Service", "PodDisruptionBudget", "NetworkPolicy", "PodMonitor"):
        selector = resource["spec"].get("selector") or resource["spec"]["podSelector"]
        assert any(selector.get("matchLabels", selector).items() <= each for each in labels), resource[
            "metadata"
        ]

    for name, value in find(resources, "ConfigMap", "absa-env")["data"].items():
        monkeypatch.setenv(name, value)
    (tmp_path / "absa.toml").write_text(find(resources, "ConfigMap", "absa-settings")["data"]["absa.toml"])
    settings = load_settings(tmp_path / "absa.toml")
    policies = of_kind(resources, "NetworkPolicy")
    allowed = [
        port for policy in policies for rule in policy["spec"].get("egress", []) for port in rule["ports"]
    ]
    for number in map(int, re.findall(r":(\d+)", f"{settings.broker} {settings.redis_url}")):
        assert any(port["port"] <= number <= port.get("endPort", port["port"]) for port in allowed)


def test_keda_alone_sets_the_replicas_and_reads_the_workers_own_variables():
    resources = render("overlays/keda")
    scaled = find(resources, "ScaledObject", "absa-worker")["spec"]
    assert "replicas" not in find(resources, "Deployment", scaled["scaleTargetRef"]["name"])["spec"]
    named = {value for key, value in scaled["triggers"][0]["metadata"].items() if key.endswith("FromEnv")}
    assert named == {"ABSA_BROKER", "ABSA_GROUP"} <= set(find(resources, "ConfigMap", "absa-env")["data"])


def test_keda_counts_no_topic_in_which_the_group_has_no_offset():
    [trigger] = find(render("overlays/production"), "ScaledObject", "absa-worker")["spec"]["triggers"]
    options = trigger["metadata"]
    assert (options["offsetResetPolicy"], options["scaleToZeroOnInvalidOffset"]) == ("latest", "true")


def test_the_docs_name_every_variant():
    page = (ROOT / "docs/deploy.md").read_text()
    assert [variant for variant in VARIANTS if f"`{variant}`" not in page] == []
    assert [each.name for each in (K8S / "components").iterdir() if f"`{each.name}`" not in page] == []
