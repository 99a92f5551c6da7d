# S4TLG's Table 4: the two perturbations, with each model.
objective: val.mIoU
seeds: [0, 1, 2]
settings: {method.name: s4tlg, labels.exact: 0.3, labels.rest: none}
space:
  model.name: {grid: [regression, proposal]}
  method.perturbations: {grid: [[compression], [lagging], [lagging, compression]]}
