# `mixed` and its model, on whatever labels the job has.
objective: val.mIoU
settings: {method.name: mixed}
space:
  model.input_dropout: {low: 0.1, high: 0.6}
  model.match_dropout: {low: 0.0, high: 0.7}
  model.jitter: {low: 0.02, high: 0.12, log: true}
  train.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
