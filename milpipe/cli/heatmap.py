"""`milpipe heatmap`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from milpipe.cli.dataset_flags import reads_dataset
from milpipe.cli.models import ModelFile, Overwrite, Trust, loaded_model
from milpipe.data.source import DataSource


def _drawing(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Drawing", show_default=False)


@reads_dataset
def heatmap(
    model: ModelFile,
    source: DataSource,
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The folder for the heatmaps.")],
    thumbnails: Annotated[
        Path | None, _drawing("A folder of images named like the slides, to draw the tiles over.", "DIR")
    ] = None,
    downsample: Annotated[
        float | None, _drawing("A slide's width divided by its thumbnail's, if the features do not tell.", "FACTOR")
    ] = None,
    tile_size: Annotated[
        float | None, _drawing("A tile's side, in the coordinates' unit. Default: found from the files.", "LENGTH")
    ] = None,
    pixel_size: Annotated[
        float | None, _drawing("A pixel's side in the coordinates' unit, to write the GeoJSON in pixels.", "LENGTH")
    ] = None,
    show: Annotated[
        str | None, _drawing("Of many classes or labels, the one to draw. Default: each bag's highest.", "CLASS")
    ] = None,
    limits: Annotated[
        tuple[float, float] | None, _drawing("The ends of the colour bar. Default: from all slides.", "LOW HIGH")
    ] = None,
    trust: Trust = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw each bag's instance scores as a PNG, and write them as GeoJSON for QuPath."""
    fitted = loaded_model(model, trust)
    from milpipe.models.heatmap.writing import write_heatmaps
    from milpipe.progress import progress_bar

    drawing: dict[str, Any] = {"downsample": downsample, "tile_size": tile_size, "pixel_size": pixel_size}
    drawing |= {"thumbnails": thumbnails, "show": show, "limits": limits}
    with progress_bar("Heatmaps"):
        write_heatmaps(fitted, source, output, overwrite=overwrite, protect=[model], **drawing)
