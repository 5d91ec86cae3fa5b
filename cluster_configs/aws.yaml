# ray up cluster_configs/aws.yaml
# Validated offline only. docs/clusters.md has the sizing guide.
cluster_name: raysafe
max_workers: 8

provider:
  type: aws
  region: us-east-1  # The region of your bucket.
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: ray
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # Its role must have iam:PassRole on the workers' role. docs/clusters.md has the policy.
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  worker:
    min_workers: 1
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      # Workers need a role that may use the bucket.
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]

# The source goes to every node and is installed there. The paths are relative to the
# repository root, where `ray up` must run.
file_mounts:
  /tmp/raysafe/raysafe: raysafe
  /tmp/raysafe/pyproject.toml: pyproject.toml
  /tmp/raysafe/README.md: README.md
cluster_synced_files: []
rsync_exclude: ["**/__pycache__"]
setup_commands:
  - pip install /tmp/raysafe "ray[default]==2.61.0"

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
