# S4TLG's Table 4: the two perturbations.
objective: val.mIoU
seeds: [0, 1, 2]
settings: {method.name: s4tlg, model.name: regression, labels.exact: 0.3, labels.rest: none}
space:
  method.perturbations: {grid: [[compression], [lagging], [lagging, compression]]}
