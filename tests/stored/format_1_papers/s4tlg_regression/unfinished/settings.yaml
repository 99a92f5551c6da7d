data:
  train: /DATA/train.jsonl
  features: /DATA/features
  val: /DATA/val.jsonl
  test: /DATA/test.jsonl
  durations: []
  spans: []
  held_out: 0.15
  step_seconds: null
  window_seconds: null
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  similarity: true
  fps: null
labels:
  exact: 0.3
  rest: none
  clip_seconds: 2.0
  sampling: null
  missed: 0.0
method:
  name: s4tlg
  pretrain: true
  pseudo_labels: true
  perturbations:
  - lagging
  - compression
  contrasts:
  - inter
  - intra
  contrast_weight: 1.0
  margin: 1.0
  reduction: mean
  lag_share: 0.04
  compression_rates:
  - 0.25
  - 0.5
  - 0.75
  teacher_momentum: 0.0
  confidence_threshold: 0.0
model:
  min_steps: 1
  max_steps: 1024
  centre: true
  name: regression
  blind: false
  width: 4
  dropout: 0.1
  input_dropout: 0.4
  depth: 1
  shortcut: true
  head: weights
  calibration_weight: 1.0
  knee: 0.02
  overlap_weight: 0.0
train:
  epochs: 2
  steps: 2000
  batch_size: 16
  lr: 0.003
  weight_decay: 0.05
  schedule: constant
  warmup: 0.05
  clip_norm: 5.0
  average: 0.3
  precision: auto
cluster:
  workers: 1
  gpu: null
  gpus_per_worker: 1.0
  cpus_per_worker: 1
  address: null
  ray: false
  retries: 3
tracking:
  uri: null
  experiment: whenabouts
seed: 0
