# PFU's Table 3: the four constraints.
objective: pseudo_labels.mIoU
seeds: [0, 1, 2]
settings: {method.name: pfu, labels.exact: 0, labels.rest: frame, method.keep_start: false}
space:
  method.constraints:
    grid:
      - [raml]
      - [raml, raun]
      - [raml, erml]
      - [raml, raun, erml]
      - [raml, erml, erun]
      - [raml, raun, erml, erun]
