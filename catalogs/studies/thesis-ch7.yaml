# Doran (2015), chapter 7 (Tables A.14 to A.17): ten SVMs that score instances. See docs/reproduction.md.
# Five of them are those of thesis-ch5, and share its results.
datasets: [musk, animals, scenes, sival, newsgroups, ohsumed]
skip_unavailable: true
scale: dataset
standardise: always  # text too, as in the thesis
threshold: zero
aggregate: pooled
metrics: [accuracy]
trials: 25  # 5 to the power of the number of parameters
methods:
  - name: SIL
    search: &ranges {C: &C {log: [1e-2, 1e5]}, gamma: &gamma {log: [1e-6, 10]}}
  - {name: MICA, search: *ranges}
  # The thesis's code scores a bag by its mean for these two.
  - {name: sMIL, params: {pooling: mean}, search: *ranges}
  - {name: stMIL, params: {pooling: mean}, search: *ranges}
  - {name: sbMIL, trials: 125, search: {C: *C, gamma: *gamma, eta: {uniform: [0, 1]}}}
  - {name: MI-SVM, params: {start: centroid}, search: *ranges}
  - {name: mi-SVM, search: *ranges}
  - {name: I-KI-SVM, params: {positive_cost: 1}, search: *ranges}
  - {name: B-KI-SVM, params: {positive_cost: 1}, search: *ranges}
  - {name: NSK, search: *ranges}
