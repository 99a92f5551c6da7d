# PFU's Table 5: each second stage under each kind of label.
objective: val.mIoU
seeds: [0, 1, 2]
settings: {method.name: pfu}
variants:
  exact: {labels.exact: 1}
  clicks: {labels.exact: 0, labels.rest: frame}
  clips: {labels.exact: 0, labels.rest: clip}
space:
  model.name: {grid: [tmlga, ianet, sdn]}
