# Doran (2015), section 8.7.3 (Figures 8.10 and 8.11): active learning with shuffled bags. See docs/reproduction.md.
# Run thesis-ch8 into the same catalog first. C and gamma come from there; a method with SMILe takes its base's.
datasets: [musk, animals, scenes, ohsumed, sival, newsgroups]
skip_unavailable: true
scale: dataset
standardise: always  # text too, as in the thesis
threshold: zero
aggregate: pooled
metrics: [accuracy, balanced_accuracy]  # the thesis gives the first for bags, and the second for instances
repetitions: 20
active: {initial: 5, batch: 2, queries: 30, strategy: margin, parameters_from: thesis-ch8}
methods:
  # Labelling bags, from 5 and from 10 labelled bags of each class.
  - {name: NSK}
  - {name: NSK+SMILe50%}
  - {name: NSK+SMILe100%}
  - {name: CC-NSK}
  - {name: NSK, label: NSK from 10, active: &ten {initial: 10}}
  - {name: NSK+SMILe50%, label: NSK+SMILe50% from 10, active: *ten}
  - {name: NSK+SMILe100%, label: NSK+SMILe100% from 10, active: *ten}
  - {name: CC-NSK, label: CC-NSK from 10, active: *ten}

  # Labelling instances, on the datasets that have instance labels.
  - {name: MI-SVM_I, datasets: &labelled [sival, newsgroups], params: &start {start: centroid}}
  - {name: MI-SVM_I+SMILe50%, datasets: *labelled, params: *start}
  - {name: MI-SVM_I+SMILe100%, datasets: *labelled, params: *start}
  - {name: SMILeSVM, datasets: *labelled}
  - {name: MI-SVM_I, label: MI-SVM_I from 10, datasets: *labelled, params: *start, active: *ten}
  - {name: MI-SVM_I+SMILe50%, label: MI-SVM_I+SMILe50% from 10, datasets: *labelled, params: *start, active: *ten}
  - {name: MI-SVM_I+SMILe100%, label: MI-SVM_I+SMILe100% from 10, datasets: *labelled, params: *start, active: *ten}
  - {name: SMILeSVM, label: SMILeSVM from 10, datasets: *labelled, active: *ten}
