"""SDF files: a molecule, or one of its conformers, in each record, with its fields as the columns of a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from milpipe.data.makers.inputs import Inputs
from milpipe.data.makers.molecules import Conformer, chemistry
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import open_text, parsing
from milpipe.data.tables.cell_values import Cells
from milpipe.errors import InputError


def open_sdf(path: Path, options: ReadOptions) -> Inputs:
    """Read an SDF file. Records with the same title are the conformers of one bag.

    Unless every title names one structure, the structures' SMILES name the bags instead.
    """
    chem = chemistry()
    with open_text(path, options.encoding) as file:
        text = file.read()
    with parsing("SDF"), chem.rdBase.BlockLogs():
        molecules, unchecked = (_records(text, sanitize) for sanitize in (True, False))
    if not any(unchecked):
        raise InputError("The file holds no molecule that RDKit can read as SDF.")
    fields = [{name: one.GetProp(name) for name in one.GetPropNames()} if one else {} for one in unchecked]
    titles = [one.GetProp("_Name").strip() if one else f"record {at + 1}" for at, one in enumerate(unchecked)]
    smiles = [chem.MolToSmiles(one) if one else f"record {at + 1}" for at, one in enumerate(molecules)]
    structures = {
        (title, chem.MolToSmiles(one, isomericSmiles=False))
        for title, one in zip(titles, molecules, strict=True)
        if one
    }
    names = titles if all(titles) and len(dict(structures)) == len(structures) else smiles
    columns = {name: [own.get(name, "") for own in fields] for name in dict.fromkeys(n for own in fields for n in own)}
    table = pa.table(columns | {"smiles": smiles} | ({} if options.bag else {"bag": names}))
    return Inputs("smiles", "smiles", Cells(table, range(1, len(table) + 1), "Record"), molecules)


def _records(text: str, sanitize: bool) -> list[Any]:
    supplier = chemistry().SDMolSupplier()
    supplier.SetData(text, sanitize=sanitize)
    return list(supplier)


def write_sdf(conformers: Sequence[Conformer], rows: Sequence[dict[str, Any]], file: BinaryIO) -> None:
    """Write each conformer as a record, with the `bag` of its row as the title and the other entries as fields."""
    chem = chemistry()
    for conformer, row in zip(conformers, rows, strict=True):
        molecule = chem.Mol(conformer.molecule, confId=conformer.number)
        molecule.SetProp("_Name", row["bag"])
        data = "".join(f">  <{field}>\n{value}\n\n" for field, value in row.items() if field != "bag")
        file.write(f"{chem.MolToMolBlock(molecule)}{data}$$$$\n".encode())
