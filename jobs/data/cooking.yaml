# Recipe steps in 12-minute videos, on real Perception Encoder features. docs/results.md describes the data.
data:
  train: ../../../shared/data/cooking/train.jsonl
  val: ../../../shared/data/cooking/val.jsonl
  test: ../../../shared/data/cooking/test.jsonl
  features: ../../../shared/data/cooking/features
