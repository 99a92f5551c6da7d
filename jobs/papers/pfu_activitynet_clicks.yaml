# PFU with SDN on ActivityNet Captions, from clicks, at the published size. docs/papers.md says where the files come from.
data:
  train: ../../data/activitynet/train.json
  val: ../../data/activitynet/val_1.json
  test: ../../data/activitynet/val_2.json
  features: ../../data/activitynet/sub_activitynet_v1-3.c3d.hdf5
  text_encoder: ../../data/glove.840B.300d.txt
labels: {exact: 0, rest: frame}
method:
  name: pfu
  width: 512
  layers: 3
  heads: 4
  lr: 4.0e-4
  weight_decay: 0
  dropout: 0.1
  clusters_per_batch: 8
  view: video
  pool: fused
  rectify: false
  prior_weight: 0
  mean_width_weight: 0
  max_offset: 1  # An event can leave its click, so that Eq. 3 has work to do.
  query_margin: 0.18
  background_margin: 0.18
  width_range: 16  # Moments last from two seconds to a few minutes.
  cluster_encoder: sentence-transformers/bert-base-nli-mean-tokens
model:
  name: sdn
  centre: false
  width: 512
  depth: [5, 3, 1]
  kernels: [11, 7, 3]
  heads: 8
  word_layers: 2
  max_steps: 200
  positions: 200
  pools: [4, 8]
  strides: [2, 4]
  rescale: true
  dropout: 0.5
  input_dropout: 0
  decoding: likeliest
train: {epochs: 30, batch_size: 32, lr: 1.0e-4, weight_decay: 1.0e-5, schedule: constant, warmup: 0, average: 0}
