"""Write an `auto` model with approximate views, and its figures: `python write_approximate_auto.py FILE.tar.xz`.

Run it with the released milpipe installed. The bags of `write_files.py` are too small for these views to be tried.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import milpipe


def make_dataset(n_bags, seed):
    """In positive bags the two features are correlated, which statistics of single features cannot show."""
    random, y = np.random.RandomState(seed), np.arange(n_bags) % 2
    bags = [random.normal(size=(1200, 2)) @ [[1, 0.6 * label], [0, 1 - 0.2 * label]] for label in y]
    return milpipe.Dataset(milpipe.Bags.from_list(bags), y, name="toy")


def fitted_model(**params):
    return milpipe.fit_model(make_dataset(12, seed=0), {"name": "auto", "params": {"budget": 0.06} | params}, folds=0)


def figures_of(model):
    new_bags = make_dataset(4, seed=1).bags
    return {
        "bags": model.bag_table(new_bags).to_pydict()["score"],
        "instances": model.instance_table(new_bags[:1]).to_pydict()["score"][:20],
        "account": model.account(),
    }


def main(archive):
    with tempfile.TemporaryDirectory() as name:
        model = fitted_model()
        model.save(Path(name) / "auto.model")
        (Path(name) / "figures.json").write_text(json.dumps(figures_of(model)))
        shutil.make_archive(archive.removesuffix(".tar.xz"), "xztar", name)


if __name__ == "__main__":
    main(sys.argv[1])
