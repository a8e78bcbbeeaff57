"""The tables' work on a GPU. Importing this needs CuPy."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

import cupy
import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, RESTART_EVERY, Ladder, ladder_for
from milpipe.kernels.compute.graph_weights import TIE, graph_weights
from milpipe.kernels.compute.points import BaggedPoints, bag_runs
from milpipe.kernels.compute.tiles import spans
from milpipe.kernels.cuda.blocks import Block, Tiles
from milpipe.kernels.cuda.host import OnHost

_THREADS, _GROUP = 128, 256  # as in the CUDA source
_MOST_CHAINS = 3  # in one launch, with their sums in registers
_LAYERS_PER_PASS = 32
_SUMS_PER_COLUMN = 2**12  # layers × row bags at one time
_NO_DIAGONAL = -(2**30)
_GRAPH_ON_HOST = 128  # smaller bags' weights cost less than the launches would


def weighted_sums(
    rows: OnHost, columns: OnHost, gammas: Sequence[float], degree: int = 0, coef0: float = 0.0
) -> np.ndarray:
    """Σₐ Σ_b uₐ u_b k(a, b), with the RBF kernel or, given a degree, the polynomial one."""
    table = np.zeros((len(gammas), len(rows.bags), len(columns.bags)))
    tiles = Tiles(rows, columns, may_split=not degree)
    for first in range(0, len(gammas), _LAYERS_PER_PASS):
        some = slice(first, first + _LAYERS_PER_PASS)
        _add_sums(tiles, _unchained(gammas[some]) if degree else ladder_for(gammas[some]), degree, coef0, table[some])
    for layer in table:
        if columns is rows:  # only the pairs of instances from the diagonal up were summed
            layer += layer.T.copy()
        if not degree:
            layer[layer < NEGLIGIBLE] = 0.0
    return table


def nearest(rows: OnHost, columns: OnHost) -> np.ndarray:
    """The squared distance from each instance of `columns` to the nearest member of each bag of `rows`."""
    tiles, table = Tiles(rows, columns), np.full((len(rows.bags), columns.bags.n_instances), np.inf)
    for panel in tiles.panels():
        for a in tiles.row_blocks(_SUMS_PER_COLUMN):
            segments, segment_bags, _ = a.segments
            for b in panel:
                least = cupy.full((a.n_bags, len(b)), np.inf)
                _launch("lower_to_nearest", tiles, a, b, (*tiles.arguments(a, b), segments, segment_bags, least))
                part = table[a.first_bag : a.first_bag + a.n_bags, b.top : b.bottom]
                np.minimum(part, least.get(), out=part)
    return table


def neighbour_weights(bags: Bags, origin: np.ndarray | None) -> np.ndarray:
    """`graph_weights`, with one for every instance."""
    weights = []
    for start, stop in bag_runs(bags.offsets, _GRAPH_ON_HOST):
        run = bags.select(slice(start, stop))
        if run.n_instances <= _GRAPH_ON_HOST:
            weights.append(graph_weights(BaggedPoints.with_duplicates(run, origin)))
            continue
        side, n = OnHost.of(run, origin), run.n_instances
        total = sum(float(distances.sum()) for _, distances in _distances(side))
        neighbours = np.zeros(n)
        for a, distances in _distances(side):
            neighbours[a.top : a.bottom] += (distances < total / (n * (n - 1)) * (1 - TIE)).sum(axis=1).get()
        weights.append(1 / np.maximum(neighbours, 1))
    return np.concatenate(weights)


def _distances(side: OnHost) -> Iterator[tuple[Block, cupy.ndarray]]:
    """Within one bag, tile by tile, each with its rows."""
    tiles = Tiles(side, side)
    for panel in tiles.panels():
        for a in tiles.row_blocks(1):
            for b in panel:
                squared = cupy.empty((len(a), len(b)))
                _launch("squared_distances", tiles, a, b, (*tiles.arguments(a, b), a.segments[0], squared))
                yield a, cupy.sqrt(squared, out=squared)


def _add_sums(tiles: Tiles, ladder: Ladder, degree: int, coef0: float, table: np.ndarray) -> None:
    symmetric, n_layers = tiles.columns is tiles.rows, len(table)
    # A chain of the CUDA source is the steps of the ladder that share a start.
    starts, chain_of = np.unique(ladder.starts, return_inverse=True)
    layers = np.full((len(starts), RESTART_EVERY), -1, np.int32)
    layers[chain_of, ladder.squarings] = ladder.layers
    chains = [(cupy.asarray(starts[some]), cupy.asarray(layers[some])) for some in spans(0, len(starts), _MOST_CHAINS)]
    for panel in tiles.panels():
        first, beyond = panel[0].first_bag, panel[-1].first_bag + panel[-1].n_bags
        per_column = _SUMS_PER_COLUMN * len(panel[0]) // max(len(panel[0]), beyond - first)
        for a in tiles.row_blocks(max(1, per_column // n_layers), panel[-1].bottom if symmetric else None):
            strip, (segments, _, first_segments) = cupy.zeros((n_layers, a.n_bags, beyond - first)), a.segments
            for b in (b for b in panel if b.bottom > a.top or not symmetric):
                diagonal = np.int32(a.top - b.top if symmetric and a.bottom > b.top else _NO_DIAGONAL)
                tile, sums = tiles.arguments(a, b), cupy.empty((n_layers, len(segments) - 1, len(b)))
                for seeds, layer_of in chains:
                    kernel = (seeds, layer_of, np.int32(degree), np.float64(coef0))
                    _launch("sum_rows", tiles, a, b, (*tile, segments, a.weights, diagonal, *kernel, sums), len(seeds))
                _add_columns(sums, first_segments, b, strip, b.first_bag - first)
                del tile, sums  # so that the next tile takes their memory
            table[:, a.first_bag : a.first_bag + a.n_bags, first:beyond] += strip.get()


def _add_columns(sums: cupy.ndarray, first_segments: cupy.ndarray, b: Block, out: cupy.ndarray, first_bag: int) -> None:
    lanes = min(_GROUP, 2 ** ((len(b) // b.n_bags).bit_length() - 1))
    grid = (-(-b.n_bags * lanes // _GROUP), out.shape[1], out.shape[0])
    columns = (b.bag_offsets, np.int32(b.n_bags), b.weights, np.int32(lanes))
    place = (out, np.int32(out.shape[2]), np.int32(first_bag))
    _kernel("add_columns", False, 1)(grid, (_GROUP,), (sums, np.int32(len(b)), first_segments, *columns, *place))


def _launch(name: str, tiles: Tiles, a: Block, b: Block, arguments: tuple, n_chains: int = 1) -> None:
    """With a thread for each column and segment of rows."""
    _kernel(name, tiles.is_split, n_chains)((-(-len(b) // _THREADS), len(a.segments[1])), (_THREADS,), arguments)


@cache
def _kernel(name: str, is_split: bool, n_chains: int) -> cupy.RawKernel:
    """CuPy keeps the machine code on disk."""
    defined = {"PRODUCT": "float" if is_split else "double", "CHAIN": RESTART_EVERY, "CHAINS": n_chains}
    source = files("milpipe.kernels.cuda").joinpath("tiles.cu").read_text()
    return cupy.RawKernel(source, name, options=tuple(f"-D{macro}={value}" for macro, value in defined.items()))


def _unchained(gammas: Sequence[float]) -> Ladder:
    return Ladder(np.array(gammas, np.float64), np.zeros(len(gammas), np.int64), np.arange(len(gammas)))
