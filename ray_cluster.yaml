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
      # PyTorch's CUDA 13.0 needs NVIDIA's driver 580 or later, which Ray's default image is too old to have.
      # AWS's Deep Learning Base AMI has a driver, Docker and the container toolkit. This prints its id in your region:
      #   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text \
      #     --name /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      ImageId: &image ami-REPLACE
      # It starts and stops instances, may pass the workers' role to them, and reaches the bucket and the registry.
      IamInstanceProfile: {Name: whenabouts-head}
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
      ImageId: *image
      # Ray gives workers no role by default. They pull the image, and for `extract` they read the videos.
      IamInstanceProfile: {Name: whenabouts-worker}
      BlockDeviceMappings: *disk
      NetworkInterfaces: *network

head_node_type: head

# These run on each machine before Docker pulls. A private registry needs its login here, as for ECR:
#   - aws ecr get-login-password --region us-west-2 | docker login --username AWS --password-stdin REGISTRY
initialization_commands: []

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
