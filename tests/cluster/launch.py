"""Deploy the template into moto, do what `ray up`, the autoscaler and `ray down` do, and record what happened.

test_aws.py runs this in a process of its own, because Ray keeps its settings and token from the first import on.
No command that Ray means for a node is run.
"""

import json
import re
import shlex
import sys
from pathlib import Path

import boto3
import yaml
from botocore.client import BaseClient
from moto import mock_aws

SSH_CIDR = "203.0.113.7/32"


class Recorder:
    """Stands in for `subprocess` in Ray's SSH runner, and keeps what a node would receive."""

    def __init__(self):
        self.commands = []
        self.files = {}

    def check_call(self, command, **_):
        if command[0] == "rsync":
            source = Path(command[-2]).expanduser()
            self.files[command[-1].partition(":")[2]] = source.read_text() if source.is_file() else None
        else:
            self.commands.append(shlex.split(command[-1])[0])


def refuse_the_network(event, arguments):
    if event in {"socket.connect", "socket.getaddrinfo", "socket.sendto"}:
        raise RuntimeError(f"This test must stay off the network: {event}{arguments}")


def record_api_calls():
    calls = []
    make_call = BaseClient._make_api_call

    def recording(client, operation, parameters):
        calls.append(f"{client.meta.service_model.service_name}:{operation}")
        return make_call(client, operation, parameters)

    BaseClient._make_api_call = recording
    return calls


def deploy(aws):
    image = aws.client("ec2").register_image(Name="gpu", RootDeviceName="/dev/xvda")["ImageId"]
    aws.client("ssm").put_parameter(Name="/test/image", Value=image, Type="String")
    # moto lacks AWS's public parameter for the image, and looks a default up even when it is overridden.
    template = re.sub(r"/aws/service/\S+", "/test/image", Path("cluster/cloudformation.yaml").read_text())
    cloudformation = aws.client("cloudformation")
    cloudformation.create_stack(
        StackName="clsweep",
        TemplateBody=template,
        Parameters=[{"ParameterKey": "SshCidr", "ParameterValue": SSH_CIDR}],
        Capabilities=["CAPABILITY_IAM"],
    )
    resources = cloudformation.describe_stack_resources(StackName="clsweep")["StackResources"]
    (store,) = cloudformation.describe_stacks(StackName="clsweep")["Stacks"][0]["Outputs"]
    ids = {resource["LogicalResourceId"]: resource.get("PhysicalResourceId") for resource in resources}
    return {**ids, "Image": image, "Store": store["OutputValue"]}


def rights(aws, profile_arn):
    iam = aws.client("iam")
    (profile,) = (found for found in iam.list_instance_profiles()["InstanceProfiles"] if found["Arn"] == profile_arn)
    (role,) = profile["Roles"]
    documents = [
        iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId="v1")["PolicyVersion"]["Document"]
        for policy in iam.list_attached_role_policies(RoleName=role["RoleName"])["AttachedPolicies"]
    ]
    return {"role": role["Arn"], "statements": [line for document in documents for line in document["Statement"]]}


def describe(aws, node_id, recorder):
    instance = aws.client("ec2").describe_instances(InstanceIds=[node_id])["Reservations"][0]["Instances"][0]
    return {
        "instance": instance,
        "commands": recorder.commands,
        "files": recorder.files,
        **rights(aws, instance["IamInstanceProfile"]["Arn"]),
    }


def launch():
    from ray.autoscaler._private import commands
    from ray.autoscaler._private.aws import node_provider
    from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
    from ray.autoscaler.v2.instance_manager.ray_installer import RayInstaller
    from ray.core.generated.instance_manager_pb2 import Instance

    node_provider.TAG_BATCH_DELAY = 0
    written = yaml.safe_load(Path("cluster/aws.yaml").read_text())
    aws = boto3.Session(region_name=written["provider"]["region"])
    stack = deploy(aws)
    calls = record_api_calls()

    config = commands._bootstrap_config(written, no_config_cache=True)  # validates against Ray's schema
    commands.try_logging_config(config)
    provider = node_provider.AWSNodeProvider(config["provider"], config["cluster_name"])
    head = Recorder()
    commands.get_or_create_head_node(
        config, "cluster/aws.yaml", False, False, True, None, _provider=provider, _runner=head
    )
    (head_id,) = provider.non_terminated_nodes({})

    # From here on we are the head, which has only what `ray up` sent it.
    Path.home().joinpath("checkout").symlink_to(Path.cwd())
    Path.home().joinpath("ray_bootstrap_key.pem").write_text(head.files["~/ray_bootstrap_key.pem"])
    on_head = json.loads(head.files["~/ray_bootstrap_config.yaml"])
    on_head["file_mounts"] = {remote: str(Path(local).expanduser()) for remote, local in on_head["file_mounts"].items()}
    autoscaling = AutoscalingConfig(on_head)
    calls.clear()
    tags = {"ray-node-type": "worker", "ray-launch-config": "any"}
    (worker_id,) = provider.create_node(autoscaling.get_cloud_node_config("gpu"), tags, 1)
    provider.non_terminated_nodes({})  # as the autoscaler does; the provider cannot tag a node it has not listed
    worker = Recorder()
    RayInstaller(provider, autoscaling, worker).install_ray(
        Instance(cloud_instance_id=worker_id, instance_type="gpu"), provider.internal_ip(head_id)
    )
    autoscaler_calls = calls.copy()

    ec2 = aws.client("ec2")
    nodes = {"head": describe(aws, head_id, head), "gpu": describe(aws, worker_id, worker)}
    calls.clear()
    provider.terminate_nodes([head_id, worker_id])
    autoscaler_calls += calls
    (hardware,) = ec2.describe_instance_types(InstanceTypes=[nodes["gpu"]["instance"]["InstanceType"]])["InstanceTypes"]
    return {
        "stack": stack,
        "nodes": nodes,
        "worker_hardware": hardware,
        "node_types": on_head["available_node_types"],
        "security_groups": ec2.describe_security_groups()["SecurityGroups"],
        "autoscaler_calls": autoscaler_calls,
        "final_states": [instance.state["Name"] for instance in aws.resource("ec2").instances.all()],
    }


if __name__ == "__main__":
    sys.addaudithook(refuse_the_network)
    with mock_aws():
        Path(sys.argv[1]).write_text(json.dumps(launch(), default=str))
