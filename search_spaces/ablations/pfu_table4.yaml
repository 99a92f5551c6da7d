# PFU's Table 4: positives, negatives and what is contrasted.
objective: pseudo_labels.mIoU
seeds: [0, 1, 2]
settings: {method.name: pfu, labels.exact: 0, labels.rest: frame, method.keep_start: false}
variants:
  augmented positives: {method.positives: augment}
  no negatives: {method.negatives: false}
  events: {}
  whole videos: {method.representation: video}
  clips: {method.representation: clip}
