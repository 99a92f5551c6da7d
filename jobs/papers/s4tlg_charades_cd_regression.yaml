# S4TLG's regression model on Charades-CD, at the published size. docs/papers.md says where the files come from.
data:
  train: ../../data/charades-cd/charades_train.json
  val: ../../data/charades-cd/charades_val.json
  test: ../../data/charades-cd/charades_test_ood.json
  features: ../../data/charades-cd/c3d.hdf5
  text_encoder: ../../data/glove.840B.300d.txt
labels: {exact: 0.3, rest: none}
method:
  name: s4tlg
  evidence: false
  teacher_view: perturbed
  pooling: mean
  p_steps: true
  margin: 1
  contrast_weight: 0.05  # At the paper's 1, their gradient is 16 times that of this model's small task loss.
model:
  name: regression
  centre: false
  max_steps: 128
  width: 512
  shortcut: false
  dropout: 0.5
  input_dropout: 0
  head: features
  bilinear: false
  overlap_weight: 0
  calibration_weight: 0.01
  knee: 1
train: {epochs: 30, batch_size: 32, lr: 1.0e-3, weight_decay: 0, schedule: constant, warmup: 0, average: 0}
