# S4TLG's Table 3: each part, with the proposal model.
objective: val.mIoU
seeds: [0, 1, 2]
settings: {method.name: s4tlg, model.name: proposal, labels.exact: 0.3, labels.rest: none}
variants:
  labelled rows only: {method.name: supervised}
  pseudo-labels: {method.perturbations: [], method.contrasts: []}
  perturbations: {method.contrasts: []}
  perturbations and intra: {method.contrasts: [intra]}
  inter: {method.perturbations: [], method.contrasts: [inter]}
  perturbations and inter: {method.contrasts: [inter]}
  whole: {}
  whole without the evidence: {method.evidence: false}
