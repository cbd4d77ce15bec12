"""The files of cluster/, against Ray's schema, cfn-lint and moto.

moto enforces no policy, so the head's role is compared with the calls that Ray makes. Its conditions follow the EC2
User Guide's examples. Its right to create the spot service's role is not checked.
"""

import json
import os
import re
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest
from cfnlint.api import ManualArgs, lint
from cfnlint.decode import cfn_yaml

from clsweep.experiment.resources import Resources
from clsweep.planning.capacity import fit, launchable_nodes

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
TEMPLATE = CHECKOUT / "cluster/cloudformation.yaml"
all_node_types = pytest.mark.parametrize("node_type", ["head", "gpu", "four_gpus"])
worker_types = pytest.mark.parametrize("node_type", ["gpu", "four_gpus"])


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """What launch.py saw."""
    home = tmp_path_factory.mktemp("home")
    environment = {name: value for name, value in os.environ.items() if name.startswith("AWS_")} | {
        "HOME": str(home),
        "TMPDIR": str(home),
        "USER": "tester",
        "PYTHONPATH": str(CHECKOUT),
        "PATH": str(home / "nothing"),  # no ssh and no rsync, should Ray ever go round the recorder
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
    }
    command = [sys.executable, Path(__file__).with_name("launch.py"), home / "launched.json"]
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads((home / "launched.json").read_text())


def resources_for(node, action):
    return {line["Resource"] for line in node["statements"] if action in line["Action"]}


def ray_start(node):
    (command,) = (command for command in node["commands"] if "ray start" in command)
    return command


def test_the_template_passes_cfn_lint():
    assert lint(TEMPLATE.read_text(), config=ManualArgs(regions=["us-east-2"], include_checks=["I"])) == []


@pytest.mark.parametrize(
    ("cidr", "accepted"),
    [("203.0.113.7/32", True), ("198.51.0.0/16", True), ("0.0.0.0/0", False), ("128.0.0.0/1", False), ("", False)],
)
def test_the_template_takes_only_a_narrow_ssh_range(cidr, accepted):
    pattern = cfn_yaml.load(str(TEMPLATE))["Parameters"]["SshCidr"]["AllowedPattern"]
    assert bool(re.fullmatch(pattern, cidr)) == accepted


def test_only_ssh_from_the_given_range_and_other_nodes_get_in(launched):
    ours = launched["stack"]["SecurityGroup"]
    admitted = {
        (group["GroupId"], rule.get("FromPort"), rule.get("ToPort"), source[key])
        for group in launched["security_groups"]
        if group["GroupName"] != "default"
        for rule in group["IpPermissions"]
        for kind, key in [("IpRanges", "CidrIp"), ("Ipv6Ranges", "CidrIpv6"), ("UserIdGroupPairs", "GroupId")]
        for source in rule[kind]
    }
    assert admitted == {(ours, 22, 22, "203.0.113.7/32"), (ours, None, None, ours)}


@all_node_types
def test_nodes_are_made_of_the_stacks_resources(launched, node_type):
    profile = "HeadProfile" if node_type == "head" else "WorkerProfile"
    instance, stack = launched["nodes"][node_type]["instance"], launched["stack"]
    assert instance["ImageId"] == stack["Image"]
    assert instance["IamInstanceProfile"]["Arn"].endswith(f"/{stack[profile]}")
    assert [group["GroupId"] for group in instance["SecurityGroups"]] == [stack["SecurityGroup"]]


def test_the_head_is_on_demand_and_trains_nothing(launched):
    head = launched["nodes"]["head"]
    assert "InstanceLifecycle" not in head["instance"]
    assert """RAY_OVERRIDE_RESOURCES='{"CPU":0}'""" in ray_start(head)


@worker_types
def test_workers_are_spot_and_scale_to_zero(launched, node_type):
    declared = launched["on_head"]["available_node_types"][node_type]
    assert launched["nodes"][node_type]["instance"]["InstanceLifecycle"] == "spot"
    assert declared["min_workers"] == 0 < declared["max_workers"]


@worker_types
def test_workers_declare_what_their_instance_type_and_its_alternatives_have(launched, node_type):
    declared = launched["on_head"]["available_node_types"][node_type]["resources"]
    first = launched["nodes"][node_type]["instance"]["InstanceType"]
    for instance_type in [first, *launched["on_head"]["provider"]["alternatives"][first]]:
        hardware = launched["hardware"][instance_type]
        assert declared["CPU"] == hardware["VCpuInfo"]["DefaultVCpus"]
        assert declared["GPU"] == sum(gpu["Count"] for gpu in hardware["GpuInfo"]["Gpus"])
        assert declared["memory"] < hardware["MemoryInfo"]["SizeInMiB"] * 2**20
        assert "spot" in hardware["SupportedUsageClasses"]


def test_other_instance_types_make_up_for_one_that_has_run_out(launched):
    assert launched["shortages"] == {
        "none": ["g5.2xlarge"] * 3,
        "partial": ["g5.2xlarge", "g6e.2xlarge", "g6e.2xlarge"],
        "nearly total": ["g6.2xlarge"],
        "total": "InsufficientInstanceCapacity",
    }


def test_ray_starts_large_nodes_only_for_large_jobs_or_many(launched):
    assert launched["chosen"]["2 × 1"] == {"gpu": 2}
    assert launched["chosen"]["1 × 4"] == {"four_gpus": 1}


def test_a_sweep_is_sized_for_all_that_ray_will_start(launched):
    assert launched["chosen"]["32 × 1"] == launched["chosen"]["40 × 1"] == {"gpu": 8, "four_gpus": 6}
    capacity = fit(Resources(), launchable_nodes(launched["on_head"]), runs=100, update_bytes=1e9)
    assert (capacity.jobs, capacity.cpus, capacity.gpus) == (32, 4, 1)


def test_the_file_lacks_no_key_that_ray_would_fill_in_for_its_own_provider(launched):
    optional = {"docker", "upscaling_speed", "file_mounts_sync_continuously"}
    assert set(launched["keys_that_ray_fills_in"]) - optional <= set(launched["on_head"])


def test_teardown_leaves_no_stopped_node_to_pay_for(launched):
    assert set(launched["final_states"]) == {"terminated"}


@all_node_types
def test_nodes_may_use_the_store_and_no_other_bucket(launched, node_type):
    node, bucket = launched["nodes"][node_type], launched["stack"]["Bucket"]
    assert launched["stack"]["Store"].startswith(f"s3://{bucket}/")
    assert resources_for(node, "s3:ListBucket") == {f"arn:aws:s3:::{bucket}"}
    for action in ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]:
        assert resources_for(node, action) == {f"arn:aws:s3:::{bucket}/*"}


def test_the_head_has_the_ec2_rights_that_the_autoscaler_uses_and_no_more(launched):
    head, worker = launched["nodes"]["head"], launched["nodes"]["gpu"]
    granted = {action for line in head["statements"] for action in line["Action"] if action.startswith("ec2:")}
    assert granted == set(launched["autoscaler_calls"])
    assert resources_for(head, "iam:PassRole") == {worker["role"]}


def test_the_conditions_on_the_heads_rights_admit_its_workers(launched):
    conditions = {line.get("Sid"): line.get("Condition") for line in launched["nodes"]["head"]["statements"]}
    tags = {tag["Key"]: tag["Value"] for tag in launched["nodes"]["gpu"]["instance"]["Tags"]}
    assert conditions["LaunchWorkers"]["ArnEquals"]["ec2:LaunchTemplate"].endswith(tags["aws:ec2launchtemplate:id"])
    ((key, pattern),) = conditions["ManageOwnNodes"]["StringLike"].items()
    assert fnmatch(tags[key.removeprefix("aws:ResourceTag/")], pattern)


def test_workers_have_no_rights_beyond_s3(launched):
    statements = launched["nodes"]["gpu"]["statements"]
    assert {action.partition(":")[0] for line in statements for action in line["Action"]} == {"s3"}


def test_all_nodes_require_the_same_token(launched):
    head, worker = launched["nodes"]["head"], launched["nodes"]["gpu"]
    assert head["files"]["~/.ray/auth_token"] == worker["files"]["~/.ray/auth_token"] != ""
    assert "RAY_AUTH_MODE=token" in ray_start(head)
    assert "RAY_AUTH_MODE=token" in ray_start(worker)


def test_memory_is_left_to_the_kernel_whose_kills_tune_survives(launched):
    assert all("export RAY_memory_monitor_refresh_ms=0;" in ray_start(node) for node in launched["nodes"].values())


def test_the_dashboard_is_on_loopback(launched):
    assert re.findall(r"--dashboard-host=(\S+)", ray_start(launched["nodes"]["head"])) == ["127.0.0.1"]


def test_the_driver_is_pointed_at_the_heads_mlflow(launched):
    commands = "\n".join(launched["nodes"]["head"]["commands"])
    (port,) = re.findall(r"cluster/mlflow\.sh \S+ (\d+)", commands)
    assert f"CLSWEEP_MLFLOW=http://127.0.0.1:{port}" in commands
    (folder,) = re.findall(r"cluster/mlflow\.sh (\S+)", commands)
    assert f"MLFLOW_TRACKING_TOKEN=$(cat {folder}/token" in commands


@all_node_types
def test_nodes_install_through_the_setup_script_alone(launched, node_type):
    """Where a list of commands is left out, Ray's defaults install unlocked packages."""
    commands = "\n".join(launched["nodes"][node_type]["commands"])
    assert commands.count("cluster/setup.sh") == 1
    assert "pip install" not in commands


@worker_types
def test_workers_get_what_triton_needs(launched, node_type):
    (packages,) = (command.split() for command in launched["nodes"][node_type]["commands"] if "dnf install" in command)
    assert {"gcc", "python3.11-devel"} <= set(packages)


@all_node_types
def test_nodes_receive_what_the_build_needs_and_nothing_else(launched, node_type):
    pyproject = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project, wheel = pyproject["project"], pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]
    built_from = {project["readme"], *project["license-files"], *wheel["packages"], *wheel["force-include"]}
    received = {Path(path).name for path in launched["nodes"][node_type]["files"] if path.startswith("~/checkout")}
    assert received == {*built_from, "pyproject.toml", "constraints.txt", "cluster"}
