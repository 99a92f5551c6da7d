# S4TLG's Table 2: each part, with the regression model.
objective: val.mIoU
seeds: [0, 1, 2]
settings: {method.name: s4tlg, model.name: regression, labels.exact: 0.3, labels.rest: none}
variants:
  labelled rows only: {method.name: supervised}
  pseudo-labels: {method.perturbations: [], method.contrasts: []}
  perturbations: {method.contrasts: []}
  perturbations and intra: {method.contrasts: [intra]}
  inter: {method.perturbations: [], method.contrasts: [inter]}
  perturbations and inter: {method.contrasts: [inter]}
  whole: {}
  whole without the evidence: {method.evidence: false}
