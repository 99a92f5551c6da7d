# `mixed` and its model, on whatever labels the job has.
objective: val.mIoU
settings: {method.name: mixed}
space:
  method.length_pull: {low: 0.05, high: 0.8, log: true}
  method.miss_rate: {low: 0.005, high: 0.3, log: true}
  model.input_dropout: {low: 0.1, high: 0.6}
  model.sharpness: {low: 8, high: 40, log: true}
  train.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
