"""A real Kubernetes API server on loopback. It has no nodes, so it admits pods and runs none."""

import json
import secrets
import subprocess
from contextlib import contextmanager

from tests.deploy.manifests import program
from worker.local.stack import Process
from worker.local.stack.process import LOOPBACK, free_ports

CUSTOM_KINDS = {
    "keda.sh/v1alpha1": ("ScaledObject", "TriggerAuthentication"),
    "monitoring.coreos.com/v1": ("PodMonitor", "PrometheusRule"),
}


@contextmanager
def api_server(folder, certificates):
    """Gives kubectl(*arguments, input=None), for which a warning is a failure."""
    client_port, peer_port, port = free_ports(3)
    etcd_url, token = f"http://{LOOPBACK}:{client_port}", secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    etcd = [
        *(program("etcd"), f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://{LOOPBACK}:{peer_port}"),
        *(f"--listen-client-urls={etcd_url}", f"--advertise-client-urls={etcd_url}"),
    ]
    server = [
        *(program("kube-apiserver"), f"--etcd-servers={etcd_url}", f"--token-auth-file={folder}/tokens.csv"),
        *(f"--bind-address={LOOPBACK}", f"--advertise-address={LOOPBACK}", f"--secure-port={port}"),
        *(f"--tls-cert-file={certificates.server}", f"--tls-private-key-file={certificates.server}"),
        *("--service-account-issuer=test", f"--service-account-key-file={certificates.server}"),
        f"--service-account-signing-key-file={certificates.server}",
        *("--service-cluster-ip-range=10.0.0.0/24", "--endpoint-reconciler-type=none"),
        "--disable-admission-plugins=ServiceAccount",  # no controller runs, to make a namespace's default one
    ]
    client = [
        *(
            program("kubectl"),
            "--kubeconfig=/dev/null",
            f"--cache-dir={folder}/cache",
            "--warnings-as-errors",
        ),
        *(f"--server=https://{LOOPBACK}:{port}", f"--certificate-authority={certificates.ca}"),
        f"--token={token}",
    ]

    def kubectl(*arguments, input=None, check=True):
        given = json.dumps({"apiVersion": "v1", "kind": "List", "items": input})
        done = subprocess.run([*client, *map(str, arguments)], input=given, capture_output=True, text=True)
        assert not check or (done.returncode, done.stderr) == (0, ""), done.stderr
        return done

    with Process("etcd", etcd, folder / "etcd.log"), Process("API server", server, folder / "api.log") as api:
        api.wait_until(lambda: kubectl("get", "--raw=/readyz", check=False).returncode == 0)
        definitions = [definition(group, kind) for group, kinds in CUSTOM_KINDS.items() for kind in kinds]
        kubectl("create", "-f", "-", input=definitions)
        kubectl("wait", "--for=condition=Established", "-f", "-", input=definitions)
        yield kubectl


def definition(api_version, kind):
    """It admits anything. test_manifests.py holds these kinds against their schemas."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }
