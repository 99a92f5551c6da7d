# S4TLG's margin, weight and confidence threshold, from exact spans for 30% of the rows.
objective: val.mIoU
settings: {method.name: s4tlg, labels.exact: 0.3, labels.rest: none}
space:
  method.margin: {low: 0.1, high: 1.5}
  method.contrast_weight: {low: 0.01, high: 2.0, log: true}
  method.confidence_threshold: {low: 0.0, high: 0.7}
  method.teacher_momentum: {choice: [0.0, 0.5, 0.9]}
