# S4TLG's proposal model on ActivityNet-CD, at the published size. docs/papers.md says where the files come from.
data:
  train: ../../data/activitynet-cd/anet_train.json
  val: ../../data/activitynet-cd/anet_val.json
  test: ../../data/activitynet-cd/anet_test_ood.json
  features: ../../data/activitynet/sub_activitynet_v1-3.c3d.hdf5
  text_encoder: ../../data/glove.840B.300d.txt
labels: {exact: 0.05, rest: none}
method:
  name: s4tlg
  evidence: false
  teacher_view: perturbed
  pooling: mean
  p_steps: true
  margin: 1
  contrast_weight: 1
model:
  name: proposal
  centre: false
  max_steps: 128
  width: 512
  shortcut: false
  dropout: 0.5
  input_dropout: 0
  ordered: false
  target: hit
  anchors: 32
  boundary_weight: 1
  most_positive_weight: 100
  boundary_share: 0.5
train: {epochs: 30, batch_size: 32, lr: 1.0e-3, weight_decay: 0, schedule: constant, warmup: 0, average: 0}
