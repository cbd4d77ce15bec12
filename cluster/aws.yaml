# An on-demand CPU head and spot GPU workers that scale to zero. See docs/cluster.md.
# Deploy cluster/cloudformation.yaml first. Then, from the root of the checkout: ray up cluster/aws.yaml
#
# More or fewer workers: set each node type's max_workers, and the one at the top to their sum. 0 turns a type off.
# Other GPUs: set a node type's InstanceType, alternatives and resources, such as {CPU: 96, GPU: 8} for p4d.24xlarge.
# One kind of GPU for all runs: remove alternatives.
# On-demand workers: remove InstanceMarketOptions. They have a quota of their own, and so do P instances.
# Another image: pass Image=SSM_PARAMETER to the stack. It needs a driver for CUDA 13. Another distribution also needs
# its own ssh_user, DeviceName and dnf line.

cluster_name: clsweep  # the head's role manages only clusters whose name starts with this
auth_mode: token
max_workers: 14  # of all node types together
idle_timeout_minutes: 5

provider:
  type: external
  module: clsweep.sweep.aws_provider.WithAlternatives  # Ray's own AWS provider, with `alternatives`
  region: us-east-2  # the stack's region
  cache_stopped_nodes: false  # a stopped node still pays for its disk
  # Tried in turn when EC2 refuses a type. Each needs the same CPUs and GPUs as that type, and as much memory.
  alternatives:
    g5.2xlarge: [g6.2xlarge, g6e.2xlarge]
    g5.12xlarge: [g6.12xlarge, g6e.12xlarge]

auth:
  ssh_user: ec2-user

# The launch templates bring the image, the role and the security group. Without a group of
# ours, Ray would make one that opens SSH to the world.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # keeps training off the head
    node_config:
      LaunchTemplate: {LaunchTemplateName: clsweep-head, Version: $Latest}
      InstanceType: m6i.xlarge  # only jobs of several workers keep processes here, 1.4 GB each
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/xvda
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu:
    max_workers: 8
    resources: {CPU: 8, GPU: 1}  # as InstanceType has: clsweep sizes a sweep by these before a worker exists
    node_config: &worker
      LaunchTemplate: {LaunchTemplateName: clsweep-worker, Version: $Latest}
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/xvda
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  four_gpus:  # Ray turns to these once it has asked for all the small ones, or for a job with four workers
    max_workers: 6
    resources: {CPU: 48, GPU: 4}
    node_config:
      <<: *worker
      InstanceType: g5.12xlarge

# Not the whole checkout: Ray reads every file under a mount to hash it, excluded or not.
file_mounts:
  ~/checkout/LICENSE: LICENSE
  ~/checkout/README.md: README.md
  ~/checkout/clsweep: clsweep
  ~/checkout/cluster: cluster
  ~/checkout/constraints.txt: constraints.txt
  ~/checkout/experiments: experiments
  ~/checkout/pyproject.toml: pyproject.toml
rsync_exclude: [.git, .venv, __pycache__, clsweep-store]

# Ray has no defaults for an external provider.
cluster_synced_files: []
rsync_filter: []
initialization_commands: []
setup_commands: []  # a worker would run these twice, as `ray up` and the autoscaler each add them to its own

worker_setup_commands:
  # Triton builds its launcher with a C compiler and Python's headers.
  - &packages sudo dnf install --assumeyes --quiet gcc python3.11 python3.11-devel tmux
  - &install CUDA_FROM=/opt/pytorch bash ~/checkout/cluster/setup.sh ~/venv
  - &activate grep -qF '. ~/venv/bin/activate' ~/.bashrc || echo '. ~/venv/bin/activate' >> ~/.bashrc

head_setup_commands:
  - *packages
  - *install
  - *activate
  - grep -q CLSWEEP_MLFLOW ~/.bashrc || echo 'export CLSWEEP_MLFLOW=http://127.0.0.1:5000' >> ~/.bashrc
  - >-
    grep -q MLFLOW_TRACKING_TOKEN ~/.bashrc ||
    echo 'export MLFLOW_TRACKING_TOKEN=$(cat ~/mlflow/token 2> /dev/null)' >> ~/.bashrc

head_start_ray_commands:
  - bash ~/checkout/cluster/mlflow.sh ~/mlflow 5000
  - ray stop
  - >-
    ulimit -Sn hard; export RAY_memory_monitor_refresh_ms=0;
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  # Ray's SSH wrapper exports OMP_NUM_THREADS=1, which every training process would inherit.
  # A kill by Ray's memory monitor restarts every job of the sweep, and one by the kernel only its own.
  - ulimit -Sn hard; unset OMP_NUM_THREADS; export RAY_memory_monitor_refresh_ms=0; ray start --address=$RAY_HEAD_IP:6379
