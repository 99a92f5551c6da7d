# PFU's margins, weights and cluster threshold, from clicks.
objective: val.mIoU
settings: {method.name: pfu, labels.exact: 0, labels.rest: frame}
space:
  method.query_margin: {low: 0.05, high: 0.6}
  method.background_margin: {low: 0.05, high: 0.6}
  method.inter_weight: {low: 0.1, high: 2.0, log: true}
  method.grounding_weight: {low: 0.3, high: 10.0, log: true}
  method.prior_weight: {low: 0.1, high: 8.0, log: true}
  method.cluster_threshold: {low: 0.6, high: 0.95}
