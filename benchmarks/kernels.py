"""The set kernel against chunked NumPy, and the EMD matrix against POT. One core each, on standardised features."""

import sys
from functools import partial

import baseline
import numpy as np
from threadpoolctl import threadpool_limits
from timing import header, row, seconds, timed

from milpipe import BagScaler, load_dataset
from milpipe.kernels import EMDKernel, SetKernel

DATASETS = sys.argv[1:] or ["musk2", "elephant", "newsgroups01", "birdsong01", "trx"]
LADDER = [2.0**power for power in range(-20, 4)]  # the thesis's range, 1e-6 to 10


def gemm_rate():
    """Multiply-adds per second in a large float64 product."""
    a, b = np.random.default_rng(0).random((2, 1500, 1500))
    return 1500**3 / timed(lambda: a @ b)[1]


def set_kernel(data):
    header("Dataset", "Bandwidths", "milpipe", "NumPy", "Ratio", "Share of GEMM floor", "Largest difference")
    rate = gemm_rate()
    for name, bags in data.items():
        floor = bags.n_instances**2 / 2 * bags.n_features / rate  # the dense products of one triangle, and nothing else
        for gammas in ([1 / bags.n_features], LADDER):
            ours, our_time = timed(partial(SetKernel().at_bandwidths, bags, gammas))
            theirs, their_time = timed(partial(baseline.set_kernels, bags.instances, bags.offsets, gammas))
            ratios = (f"{their_time / our_time:.1f}x", f"{floor / our_time:.0%}", f"{np.abs(ours - theirs).max():.0e}")
            row(name, str(len(gammas)), seconds(our_time), seconds(their_time), *ratios)
    print(f"\nGEMM rate: {2 * rate / 1e9:.1f} GFLOP/s")


def emd(data):
    header("Dataset", "milpipe", "`ot.emd2` loop", "Ratio", "Largest difference")
    for name, bags in data.items():
        ours, our_time = timed(partial(EMDKernel(1.0), bags))
        theirs, their_time = timed(partial(baseline.emd_matrix, bags.instances, bags.offsets))
        difference = np.abs(np.log(ours) + theirs).max()
        row(name, seconds(our_time), seconds(their_time), f"{their_time / our_time:.1f}x", f"{difference:.0e}")


if __name__ == "__main__":
    data = {name: BagScaler().fit_transform(load_dataset(name).bags) for name in DATASETS}
    for bags in data.values():  # compile
        SetKernel(1.0)(bags[:5]), EMDKernel(1.0)(bags[:5])
    with threadpool_limits(1):
        set_kernel({name: bags for name, bags in data.items() if name != "trx"})
        emd(data)
