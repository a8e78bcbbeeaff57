# The classic methods beside the thesis's bag kernels, under leak-free 10 × 5-fold nested cross-validation.
datasets: [musk1, musk2, elephant, fox, tiger]
methods:
  - APR
  - DD
  - EM-DD
  - Citation-kNN
  - {name: Citation-kNN, label: Citation-kNN (minmin), params: {dissimilarity: minmin}}  # the paper's distance
  - CCE
  - DD-SVM
  - RBF-MIP
  - PPMM
  - Marginalized
  - MI-Ensemble
  - MI-Boosting
  - OptimalBall
  - MITI
  - RELIC
  - RIPPER-MI
  - MI-LR
  - BP-MIP
  - CCCP-SVM
  - NSK
  - Level-2
  - miGraph
  - EMD
metrics: [accuracy, auc]
