# One image for the head and the workers. PyTorch's wheels bring their own CUDA libraries. This has not been built.
FROM python:3.11-slim

# Ray's cluster launcher needs rsync and ssh, and KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY platform platform
RUN pip install --no-cache-dir -c constraints.txt . boto3

RUN useradd --create-home ray
USER ray
WORKDIR /home/ray
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0
RUN python -c "from whenabouts.data.text import *; next(text_encoder(DEFAULT_ENCODER).encode(['fetch the encoder']))"
CMD ["whenabouts", "--help"]
