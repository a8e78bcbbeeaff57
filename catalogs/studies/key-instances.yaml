# Which methods find the truly positive instances? They are trained and tuned on bag labels alone.
datasets:
  - {name: few-witnesses, generator: mi-gen, params: {pi: 0.1, empirical: true}}
  - {name: decoys, generator: mi-gen, params: {pi: 0.1, gamma: 0.2, empirical: true}}
  - digits
  - newsgroups01
  - newsgroups02
methods:
  - DD
  - CkNN-ROI
  - {name: MI-SVM, search: &narrow {C: [auto/10, auto, auto*10], gamma: [auto/4, auto, auto*4]}}
  - {name: I-KI-SVM, search: *narrow}
  - {name: B-KI-SVM, search: *narrow}
folds: {outer: 5, inner: 3}
metrics: [auc]
scale: none  # each dataset's features share a unit, and standardising text magnifies rare words
