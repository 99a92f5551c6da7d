# PFU from one click a row, on two workers and real features. docs/results.md describes the data.
data:
  train: ../../shared/data/charades-clip/actions/train.jsonl
  val: ../../shared/data/charades-clip/actions/val.jsonl
  test: ../../shared/data/charades-clip/actions/test.jsonl
  features: ../../shared/data/charades-clip/features
labels: {exact: 0, rest: frame}
method: {name: pfu}
cluster: {workers: 2}
