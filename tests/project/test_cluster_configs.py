"""Offline checks by Ray's own readers of these files. They are private, so only tests use them."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import validate_config

from raysafe.cli.commands import app

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "cluster_configs"
SOURCE = {"raysafe", "pyproject.toml", "README.md"}  # What pip needs to build the package.


def load(name):
    return yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())


@pytest.mark.parametrize("name", ["aws", "gcp", "on_premise"])
def test_ray_up_file(name):
    config = load(name)
    if name == "on_premise":
        from ray.autoscaler._private.local.config import prepare_local

        prepared = prepare_local(config)
        config = prepared[0] if isinstance(prepared, tuple) else prepared
    validate_config(config)
    assert config["file_mounts"] == {f"/tmp/raysafe/{path}": path for path in SOURCE}
    assert all((ROOT / path).exists() for path in SOURCE)
    assert config["setup_commands"][0].startswith("pip install /tmp/raysafe ")


@pytest.mark.parametrize("name", ["raycluster", "rayjob"])
def test_kuberay_resource(name):
    resource = load(f"kuberay/{name}")
    spec = resource["spec"].get("rayClusterSpec", resource["spec"])
    cluster = {"metadata": resource["metadata"] | {"namespace": "default"}, "spec": spec}
    nodes = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert [node["resources"]["CPU"] for node in nodes.values()] == [0, 8]
    dockerfile = (CONFIGS / "kuberay/Dockerfile").read_text()
    assert all(re.search(rf"^COPY .*\b{path} ", dockerfile, re.M) for path in SOURCE)


def test_the_jobs_entrypoint_is_a_valid_command():
    program, name, *arguments = shlex.split(load("kuberay/rayjob")["spec"]["entrypoint"])
    context = app.commands[name].make_context(program, arguments)
    assert context.params["address"] == "auto"


def test_all_files_name_one_ray_version():
    text = "".join(path.read_text() for path in CONFIGS.rglob("*") if path.is_file())
    assert len(set(re.findall(r"\b2\.\d+\.\d+", text))) == 1


def test_on_aws_the_head_may_pass_the_workers_their_role():
    nodes = load("aws")["available_node_types"].values()
    assert len({node["node_config"]["IamInstanceProfile"]["Name"] for node in nodes}) == 2
    assert "iam:PassRole" in (ROOT / "docs/clusters.md").read_text()
