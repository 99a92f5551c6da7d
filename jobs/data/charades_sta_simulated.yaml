# Charades-STA's sentences and ViGA's clicks, on simulated features. `python benchmarks/charades.py` makes the files.
data:
  train: ../../runs/data/charades-sta/train.jsonl
  val: ../../runs/data/charades-sta/val.jsonl
  test: ../../runs/data/charades-sta/test.jsonl
  features: ../../runs/data/simulated
