# Charades-CD and its out-of-distribution test, on simulated features. `python benchmarks/charades.py` makes those.
data:
  train: ../../../shared/data/benchmarks/charades-cd/charades_train.json
  val: ../../../shared/data/benchmarks/charades-cd/charades_val.json
  test: ../../../shared/data/benchmarks/charades-cd/charades_test_ood.json
  features: ../../runs/data/simulated
