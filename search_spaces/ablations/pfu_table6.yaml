# PFU's Table 6: the event mask.
objective: pseudo_labels.mIoU
seeds: [0, 1, 2]
settings: {method.name: pfu, labels.exact: 0, labels.rest: frame, method.keep_start: false}
variants:
  gaussian: {method.mask: gaussian}
  plateau 20: {method.steepness: 20}
  plateau 40: {method.steepness: 40}
  plateau 60: {method.steepness: 60}
