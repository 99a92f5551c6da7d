# Charades action names on real CLIP features. docs/results.md describes the data.
data:
  train: ../../../shared/data/charades-clip/actions/train.jsonl
  val: ../../../shared/data/charades-clip/actions/val.jsonl
  test: ../../../shared/data/charades-clip/actions/test.jsonl
  features: ../../../shared/data/charades-clip/features
