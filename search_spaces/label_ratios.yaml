# What exact spans buy, when the other rows have a click or nothing.
objective: val.mIoU
seeds: [0, 1, 2]
space:
  labels.exact: {grid: [0.05, 0.1, 0.3, 0.5]}
  labels.rest: {grid: [frame, none]}
