"""A molecule's conformers, and the numbers that describe each in three dimensions."""

from functools import cache
from typing import Any

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdDistGeom

_SAME_SHAPE = 0.5  # Å of RMSD, within which a conformer repeats an earlier one
_MOST_ATTEMPTS = 20  # for each conformer; RDKit's default can take minutes on an impossible molecule
_ATOM_KINDS = {
    "donor": "[#7,#8;!H0]",
    "acceptor": "[$([#8]),$([#7;H0;!X4;!$([NX3]-[a,$(C=[O,N,S]),$(S=O)]);!$([nX3]);!+])]",
    "cation": "[$([+;!$(*~[-])]),$([NX3;!$(N-[a,#7,#8,#16]);!$(N-C=[O,N,S])]),$([NX2]=C-[NX3])]",
    "anion": "[$([-;!$(*~[+])]),$([OH]-[C,S,P]=O)]",
    "aromatic": "[a]",
    "halogen": "[F,Cl,Br,I]",
    "aliphatic": "[$([C;!$(C~[#7,#8])]),$([SX2])]",
}
_PAIRS = np.triu_indices(len(_ATOM_KINDS))
_DISTANCES = np.arange(3, 16, 2)  # Å
_SHAPE_NAMES = ("radius of gyration", "length", "spread 1", "spread 2", "spread 3", "NPR1", "NPR2")

DESCRIPTOR_NAMES = _SHAPE_NAMES + tuple(
    f"{list(_ATOM_KINDS)[first]} to {list(_ATOM_KINDS)[second]} at {distance} A"
    for first, second in zip(*_PAIRS, strict=True)
    for distance in _DISTANCES
)


def embedded(smiles: str, n_conformers: int, seed: int) -> np.ndarray:
    """Return ETKDG's positions of the heavy atoms, of shape (conformers, atoms, 3). There may be no conformer."""
    molecule = Chem.MolFromSmiles(smiles)
    with_hydrogens = Chem.AddHs(molecule)
    settings: Any = rdDistGeom.ETKDGv3()
    settings.randomSeed = seed + 1  # with 0, RDKit gives every conformer the same seed
    settings.pruneRmsThresh, settings.maxIterations = _SAME_SHAPE, _MOST_ATTEMPTS
    if not rdDistGeom.EmbedMultipleConfs(with_hydrogens, n_conformers, settings):
        settings.useRandomCoords, settings.enforceChirality = True, False
        rdDistGeom.EmbedMultipleConfs(with_hydrogens, n_conformers, settings)
    return positions_of(with_hydrogens)[:, : molecule.GetNumAtoms()]


def positions_of(molecule: Any) -> np.ndarray:
    """Return the positions of the atoms in each conformer, of shape (conformers, atoms, 3)."""
    positions = [conformer.GetPositions() for conformer in molecule.GetConformers()]
    return np.reshape(positions, (len(positions), molecule.GetNumAtoms(), 3))


def descriptors(molecule: Any) -> np.ndarray:
    """Return a row of `DESCRIPTOR_NAMES` for each conformer: its shape, and its pairs of atoms by kind and distance.

    A pair is shared between the two nearest distances, and a count n is given as log(1 + n).
    """
    positions = positions_of(molecule)
    positions = positions - positions.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(positions.mT @ positions / positions.shape[1])[:, ::-1].clip(0)
    moments = variances.sum(axis=1, keepdims=True) - variances
    distances = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)
    ratios = moments[:, :2] / np.maximum(moments[:, 2:], 1e-12)
    shape = np.column_stack([variances.sum(axis=1) ** 0.5, distances.max(axis=(1, 2)), variances**0.5, ratios])

    kinds = np.zeros((len(_ATOM_KINDS), molecule.GetNumAtoms()))
    for row, pattern in zip(kinds, _patterns(), strict=True):
        row[[atom for (atom,) in molecule.GetSubstructMatches(pattern)]] = 1
    offsets = np.minimum(distances, _DISTANCES[-1])[:, None] - _DISTANCES[:, None, None]
    counts = kinds @ (1 - np.abs(offsets) / 2).clip(0) @ kinds.T
    counts = counts[..., _PAIRS[0], _PAIRS[1]] / np.where(np.equal(*_PAIRS), 2, 1)
    return np.hstack([shape, np.log1p(counts.mT.reshape(len(positions), -1))])


@cache
def _patterns() -> list[Any]:
    return list(map(Chem.MolFromSmarts, _ATOM_KINDS.values()))
