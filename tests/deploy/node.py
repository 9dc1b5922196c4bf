"""Runs a rendered pod's container as a process, with the command, variables and files that a kubelet gives.

What a container has to itself is moved, wherever the manifests name it: mounts into a folder, ports to free
ones, and the names of Services to loopback.
"""

import itertools
import json
import re
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from tests.deploy.manifests import ROOT, find, of_kind, workloads
from worker.local.stack import Process
from worker.local.stack.launch import environment
from worker.local.stack.process import free_ports

# A kubelet calls a pod's own address, at which a server that is bound to 127.0.0.1 does not answer.
POD_IP = "127.0.0.2"
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])


class Node:
    def __init__(self, folder, running, resources, secrets, moved):
        """`moved` is what every pod sees in another place, such as a broker's address."""
        self.folder, self.running, self.resources = folder, running, resources
        self.secrets, self.moved = secrets, moved

    def start(self, name):
        [workload] = [each for each in workloads(self.resources) if each["metadata"]["name"] == name]
        pod = Pod(self, workload)
        self.running.callback(lambda: print(f"{name}:\n{pod.log.read_text()[-4000:]}"))  # shown on a failure
        return self.running.enter_context(pod)

    def service_links(self):
        """What a kubelet adds for each Service, unless a pod opts out. Ours do, and must not need to."""
        variables = {}
        ports = [
            (each["metadata"]["name"], each["spec"]["ports"][0])
            for each in of_kind(self.resources, "Service")
        ]
        others = [(name, {"name": "metrics", "port": 80}) for name in ("absa", "absa-worker", "absa-serve")]
        for name, port in ports + others:
            number, url = port["port"], f"tcp://10.0.0.7:{port['port']}"
            links = {"SERVICE_HOST": "10.0.0.7", "SERVICE_PORT": number, "PORT": url}
            links |= {f"SERVICE_PORT_{port['name']}": number, f"PORT_{number}_TCP": url}
            links |= {
                f"PORT_{number}_TCP_{k}": v
                for k, v in [("PROTO", "tcp"), ("PORT", number), ("ADDR", "10.0.0.7")]
            }
            variables |= {
                f"{name}_{key}".upper().replace("-", "_"): str(value) for key, value in links.items()
            }
        return variables


class Pod(Process):
    def __init__(self, node, workload):
        self.node, name = node, workload["metadata"]["name"]
        spec = workload["spec"]["template"]["spec"]
        [self.container] = spec["containers"]
        self.folder = node.folder / name
        numbers = [str(port["containerPort"]) for port in self.container.get("ports", [])]
        self.moved = dict(zip(numbers, map(str, free_ports(len(numbers))), strict=True))
        self.moved |= {mount["mountPath"]: str(self.folder / mount["name"]) for mount in self.mounts}
        self.moved |= node.moved
        self.versions = itertools.count()
        volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        for mount in self.mounts:
            assert "subPath" not in mount
            (self.folder / mount["name"]).mkdir(parents=True, exist_ok=True)
            if source := volumes.get(mount["name"], {}).get("configMap"):
                self.project(mount["name"], self.config_map(source["name"]))

        own = {name: self.localise(value) for name, value in self.variables().items()}
        self.env = environment(node.service_links() | own)
        self.env["PATH"] = f"{Path(sys.executable).parent}:{self.env['PATH']}"
        words = [*self.container.get("command", ENTRYPOINT), *self.container["args"]]
        command = [re.sub(r"\$\((\w+)\)", lambda match: own[match[1]], self.localise(word)) for word in words]
        super().__init__(name, command, self.folder / "log", self.env)

    @property
    def mounts(self):
        return self.container["volumeMounts"]

    def config_map(self, name):
        return find(self.node.resources, "ConfigMap", name)["data"]

    def localise(self, text):
        longest_first = "|".join(map(re.escape, sorted(self.moved, key=len, reverse=True)))
        return re.sub(rf"({longest_first})\b", lambda match: self.moved[match[1]], text)

    def variables(self):
        variables, secrets = {}, self.node.secrets
        for source in self.container.get("envFrom", []):
            if reference := source.get("configMapRef"):
                variables |= self.config_map(reference["name"])
            elif (reference := source["secretRef"])["name"] in secrets or not reference.get("optional"):
                variables |= secrets[reference["name"]]
        for variable in self.container.get("env", []):
            reference = variable.get("valueFrom", {}).get("secretKeyRef")
            value = secrets[reference["name"]][reference["key"]] if reference else variable["value"]
            variables[variable["name"]] = value
        return variables

    def project(self, volume, files):
        """Write a ConfigMap as a kubelet does: into a new folder, which one rename of a symlink shows."""
        top = self.folder / volume
        version = top / f"..{next(self.versions)}"
        version.mkdir()
        for name, text in files.items():
            (version / name).write_text(self.localise(text))
            if not (top / name).is_symlink():
                (top / name).symlink_to(f"..data/{name}")
        (top / "..data_tmp").symlink_to(version.name)
        (top / "..data_tmp").rename(top / "..data")

    def port(self, name):
        [number] = [port["containerPort"] for port in self.container["ports"] if port["name"] == name]
        return int(self.moved[str(number)])

    def get(self, port, path, **headers):
        request = urllib.request.Request(f"http://{POD_IP}:{self.port(port)}{path}", headers=headers)
        try:
            response = urllib.request.urlopen(request, timeout=30)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode()

    def passes(self, probe):
        match self.container[probe]:
            case {"httpGet": {"port": port, "path": path}}:
                return self.get(port, path)[0] == 200
            case {"tcpSocket": {"port": port}}:
                with socket.create_connection((POD_IP, self.port(port)), timeout=2):
                    return True
            case {"exec": {"command": command}}:
                done = subprocess.run(list(map(self.localise, command)), env=self.env, capture_output=True)
                return done.returncode == 0

    def wait_for_probes(self):
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            self.wait_until(lambda probe=probe: self.passes(probe))
