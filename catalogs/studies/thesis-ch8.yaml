# Doran (2015), chapter 8 (Tables A.18 and A.19, Figures 8.5, 8.8 and 8.9): shuffled bags. See docs/reproduction.md.
datasets: [musk, animals, scenes, ohsumed, sival, newsgroups]
skip_unavailable: true
scale: dataset
standardise: always  # text too, as in the thesis
threshold: zero
aggregate: pooled
metrics: [accuracy, balanced_accuracy]  # the thesis gives the first for bags, and the second for instances
trials: 25  # 5 to the power of the number of parameters
mmd_test: true
methods:
  # Labelling bags. NSK is the entry of thesis-ch6, and shares its results.
  - name: NSK
    search: &ranges {C: {log: [1e-3, 1e5]}, gamma: {log: [1e-6, 10]}}
  - {name: NSK+SMILe25, repetitions: 10, search: *ranges}
  - {name: NSK+SMILe50, repetitions: 10, search: *ranges}
  - {name: CC-NSK, search: *ranges}
  - {name: NSK+Bagging10, search: *ranges}
  - {name: NSK+Bagging50, search: *ranges}

  # Labelling instances, on the datasets that have instance labels.
  - name: MI-SVM_I
    datasets: &labelled [sival, newsgroups]
    params: &start {start: centroid}
    search: *ranges
  - {name: MI-SVM_I+SMILe25, datasets: *labelled, params: *start, repetitions: 10, search: *ranges}
  - {name: MI-SVM_I+SMILe50, datasets: *labelled, params: *start, repetitions: 10, search: *ranges}
  - {name: SMILeSVM, datasets: *labelled, search: *ranges}
  - {name: MI-SVM_I+Bagging10, datasets: *labelled, params: *start, search: *ranges}
  - {name: MI-SVM_I+Bagging50, datasets: *labelled, params: *start, search: *ranges}
