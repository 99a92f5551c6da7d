# PFU's Table 2: the grounding loss, where the clicks fall, and clips.
objective: pseudo_labels.mIoU
seeds: [0, 1, 2]
# At the default offset an event cannot leave its click, and the grounding loss has nothing to do.
settings: {method.name: pfu, labels.exact: 0, labels.rest: frame, method.keep_start: false, method.max_offset: 1}
variants:
  no grounding loss: {method.grounding_weight: 0}
  uniform clicks: {labels.sampling: uniform}
  gaussian clicks: {labels.sampling: gaussian}
  clips of 2 s: {labels.rest: clip, labels.clip_seconds: 2}
  clips of 3 s: {labels.rest: clip, labels.clip_seconds: 3}
  clips of 4 s: {labels.rest: clip, labels.clip_seconds: 4}
