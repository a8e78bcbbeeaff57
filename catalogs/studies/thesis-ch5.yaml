# Doran (2015), chapter 5 (Tables A.8 to A.11): an ordinary SVM against four made for bags. See docs/reproduction.md.
# thesis-ch7 has the same entries, so the two share these results. Run this one first: one search serves both metrics.
datasets: [musk, animals, scenes, sival, newsgroups, ohsumed, birdsong]
skip_unavailable: true
scale: dataset
standardise: always  # text too, as in the thesis
threshold: zero
aggregate: pooled
metrics: [accuracy, auc]
trials: 25  # 5 to the power of the number of parameters
methods:
  - name: SIL
    search: &ranges {C: {log: [1e-2, 1e5]}, gamma: {log: [1e-6, 10]}}
  - {name: MI-SVM, params: {start: centroid}, search: *ranges}
  - {name: mi-SVM, search: *ranges}
  - {name: I-KI-SVM, params: {positive_cost: 1}, search: *ranges}
  - {name: MICA, search: *ranges}
