data:
  train: /DATA/train.jsonl
  features: /DATA/features
  val: null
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
  rest: frame
  clip_seconds: 2.0
  sampling: null
  missed: 0.0
method:
  name: mixed
  length_pull: 0.25
  anchoring_share: 0.1
  miss_rate: 0.03
  draws: 16
model:
  min_steps: 16
  max_steps: 1024
  centre: true
  name: span
  blind: false
  width: 4
  context_width: 4
  depth: 1
  dropout: 0.3
  input_dropout: 0.3
  dense_steps: 16
  sharpness: 20.0
train:
  epochs: 3
  steps: 1400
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
seed: 3
