# Doran (2015), chapter 6 (Tables A.12 and A.13): six kernels between bags. See docs/reproduction.md.
datasets: [musk, animals, scenes, sival, newsgroups, ohsumed, birdsong, trx]
skip_unavailable: true
scale: dataset
standardise: always  # text too, as in the thesis
threshold: zero
aggregate: pooled
metrics: [accuracy, auc]
trials: 25  # 5 to the power of the number of parameters
methods:
  - name: EMD
    search: &ranges {C: &C {log: [1e-3, 1e5]}, gamma: &gamma {log: [1e-6, 10]}}
  - {name: Level-2, trials: 125, search: {C: *C, gamma: *gamma, gamma2: {log: [1e-4, 1e3]}}}
  - {name: NSK, search: *ranges}
  - {name: miGraph, search: *ranges}
  - {name: YARDS, trials: 125, search: {C: *C, gamma: *gamma, gamma2: *gamma}}

  # Steps are in standard deviations. The thesis has 0.01 for images and audio, and about that for musk's integers.
  - name: Box
    datasets: [musk, animals, scenes, sival, birdsong]
    params: {step: 0.01, padding: 0, root: 50, grid: all, score_instances: false}
    trials: 5
    search: &costs {C: {log: [1e-3, 1e9]}}
  # It has 0.001 for text, and less for TRX. Those pass Box's limit of 32,766 steps.
  - name: Box
    datasets: [newsgroups, ohsumed, trx]
    params: {step: 0.0025, padding: 0, root: 50, grid: all, score_instances: false}
    trials: 5
    search: *costs
