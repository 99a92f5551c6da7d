# A CPU head and up to eight GPU workers on AWS, which start when a job needs them and stop when idle.
# This passes Ray's schema, but has not been run on a cloud. docs/clusters.md has the steps.
cluster_name: whenabouts
max_workers: 8
idle_timeout_minutes: 5

docker:
  image: REGISTRY/whenabouts:0.1.0 # Built from the Dockerfile.
  container_name: whenabouts
  pull_before_run: true
  run_options: [--ulimit nofile=65536:65536]

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  # Nodes are reached by private address, so run `ray up` from inside the VPC or over a VPN.
  use_internal_ips: true

auth:
  ssh_user: ubuntu

available_node_types:
  head:
    # The head reads labels, packs features and keeps the record. It trains nothing.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, Encrypted: true}}
      # Without a group of your own, Ray makes one that opens SSH to the world.
      # Let yours admit only its own members, and SSH from your network.
      NetworkInterfaces: &network
        - {DeviceIndex: 0, SubnetId: subnet-REPLACE, Groups: [sg-REPLACE], AssociatePublicIpAddress: false}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      BlockDeviceMappings: *disk
      NetworkInterfaces: *network

head_node_type: head

# The image has everything, and Ray's default commands would install another Ray over it.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
