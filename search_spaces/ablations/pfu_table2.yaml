# PFU's Table 2: the grounding loss, where the clicks fall, and clips.
objective: pseudo_labels.mIoU
seeds: [0, 1, 2]
settings: {method.name: pfu, labels.exact: 0, labels.rest: frame}
variants:
  no grounding loss: {method.grounding_weight: 0}
  uniform clicks: {labels.sampling: uniform}
  gaussian clicks: {labels.sampling: gaussian}
  clips of 2 s: {labels.rest: clip, labels.clip_seconds: 2}
  clips of 3 s: {labels.rest: clip, labels.clip_seconds: 3}
  clips of 4 s: {labels.rest: clip, labels.clip_seconds: 4}
