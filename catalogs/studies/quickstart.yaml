# Four bag kernels on the two musk datasets, under leak-free 10 × 5-fold nested cross-validation.
datasets: [musk1, musk2]
methods: [NSK, Level-2, miGraph, EMD]
metrics: [accuracy, auc]
