"""Rewrite the tables of docs/reproduction.md from the figures in catalogs/results.

    python benchmarks/reproduction.py [CATALOG]

Given a catalog, it first copies the finished figures of the shipped studies from there into catalogs/results. Figures
that the catalog lacks stay as they are, so a study can be renewed a part at a time. It runs no method.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from pages import DOCS, fill
from scipy import stats
from shipped_results import CATALOGS, export, place, read

from milpipe.catalog.output.sheets import counted
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.data.named import registry
from milpipe.experiments.study import Study

STUDIES = ("thesis-ch5", "thesis-ch6", "thesis-ch7", "thesis-ch8", "thesis-active")
SHORTFALL = 0.03
BAGS, INSTANCES = ("bag", "accuracy"), ("instance", "balanced_accuracy")


class Reproduced:
    """A study's shipped figures, as `ours[level, metric][method][dataset]`, and the thesis's likewise."""

    def __init__(self, name):
        self.name, self.rows = name, read(CATALOGS / "results" / f"{name}.csv")
        self.ours = by_measure(self.rows)
        self.methods = [label for label in Study.load(name).labels if label != "MMD test"]
        published = read(CATALOGS / "published/thesis.csv")
        self.published = by_measure(row for row in published if name == f"thesis-ch{row['chapter']}")
        self.curves = {
            place(row): {int(n): float(value) for n, value in (point.split(":") for point in row["curve"].split())}
            for row in self.rows
            if "curve" in row
        }

    def pairs(self, datasets):
        """Return, for each pair of a method and one of these datasets in the study, whether it was run."""
        study, finished = Study.load(self.name), {(row["method"], row["dataset"]) for row in self.rows}
        sources = [source for source in study.datasets if source.title in datasets]
        pairs = [(e.method.label, source.title) for e in study.entries for source in sources if e.covers(source)]
        return {pair: pair in finished for pair in pairs if not needs_missing_labels(*pair)}


def needs_missing_labels(method, dataset):
    """Say whether chapter 8 measures this method on instances, of which our one SIVAL pair has no labels."""
    return dataset == "sival09" and method.startswith(("MI-SVM_I", "SMILeSVM"))


def by_measure(rows, column="value"):
    figures = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        figures[row["level"], row["metric"]][row["method"]][row["dataset"]] = float(row[column])
    return figures


def table(header, rows):
    if not rows:
        return "Not run."
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def common(figures, methods):
    """The datasets on which all these methods have a figure."""
    return [dataset for dataset in figures[methods[0]] if all(dataset in figures[method] for method in methods)]


def matrix(figures, methods, datasets):
    return np.array([[figures[method][dataset] for method in methods] for dataset in datasets]).round(3)


def beside(ours, published):
    return f"{ours:.3f} ({published:.3f})" if ours >= published - SHORTFALL else f"**{ours:.3f}** ({published:.3f})"


def means_and_ranks(study):
    header, columns = ["Method"], []
    for (level, metric), published in sorted(study.published.items()):
        if datasets := [
            name for name in common(study.ours[level, metric], study.methods) if name in published[study.methods[0]]
        ]:
            sides = [matrix(figures, study.methods, datasets) for figures in (study.ours[level, metric], published)]
            ranks = [stats.rankdata(-side, axis=1).mean(axis=0) for side in sides]
            header += [f"{level.title()} {metric.replace('auc', 'AUC')}, {counted(len(datasets), 'set')}", "Rank"]
            columns += [map(beside, *(side.mean(axis=0) for side in sides)), map("{:.1f} ({:.1f})".format, *ranks)]
    return table(header, list(zip(study.methods, *columns, strict=True)) if columns else [])


def families(datasets):
    groups = defaultdict(list)
    for dataset in sorted(datasets, key=list(registry.entries()).index):
        groups[registry.entry(dataset).family].append(dataset)
    return groups


def by_family(study):
    """Bag accuracy, by group of datasets."""
    groups = families(common(study.ours[BAGS], study.methods))
    columns = [
        map(
            beside,
            *(matrix(side[BAGS], study.methods, datasets).mean(axis=0) for side in (study.ours, study.published)),
        )
        for datasets in groups.values()
    ]
    header = ["Method", *(f"`{family}`, {len(datasets)}" for family, datasets in groups.items())]
    return table(header, list(zip(study.methods, *columns, strict=True)) if columns else [])


def contest(gains):
    """Wins, ties and losses, and Wilcoxon's two-sided p."""
    gains = gains.round(3)
    p_value = stats.wilcoxon(gains).pvalue if gains.any() else 1.0
    return f"{(gains > 0).sum()}–{(gains == 0).sum()}–{(gains < 0).sum()}, p = {p_value:.2g}"


def ranking_by_sil(study):
    """Set SIL's AUC beside that of each SVM made for bags, pooled over the folds and within them."""
    within, rows = by_measure((row for row in study.rows if row["metric"] == "auc"), "mean_of_folds"), []
    sides = {"The thesis, pooled": study.published, "Ours, pooled": study.ours, "Ours, within folds": within}
    groups = [("bag", "Bags", common(study.ours["bag", "auc"], study.methods))]
    for family, datasets in families(study.ours["instance", "auc"]["SIL"]).items():
        groups.append(("instance", f"Instances of `{family}`", datasets))
    for level, group, datasets in groups:
        complete = [method for method in study.methods if study.ours[level, "auc"][method].keys() >= set(datasets)]
        for title, figures in sides.items():
            columns = dict(zip(complete, matrix(figures[level, "auc"], complete, datasets).T, strict=True))
            sil = columns.pop("SIL")
            compared = {method: f"{other.mean():.3f}; {contest(sil - other)}" for method, other in columns.items()}
            cells = [compared.get(method, "Not run on all") for method in study.methods[1:]]
            rows.append([f"{group}, {counted(len(datasets), 'set')}", title, f"{sil.mean():.3f}", *cells])
    return table(["AUC on", "Figures", *study.methods], rows)


def against_baselines(study):
    """Each method of chapter 8 with the plain one that it is compared to, and on which measure."""
    for method in study.methods:
        baseline, measure = ("NSK", BAGS) if "NSK" in method else ("MI-SVM_I", INSTANCES)
        baseline += " from 10" * method.endswith(" from 10")
        if datasets := common(study.ours[measure], [method, baseline]):
            yield method, baseline, measure, datasets


def shuffling(study):
    rows = []
    for method, baseline, measure, datasets in against_baselines(study):
        ours = matrix(study.ours[measure], [method, baseline], datasets).T
        mean, contests = f"{ours[0].mean():.3f}", [contest(ours[0] - ours[1]), ""]
        if study.published[measure][method]:
            published = matrix(study.published[measure], [method, baseline], datasets).T
            mean, contests[1] = beside(ours[0].mean(), published[0].mean()), contest(published[0] - published[1])
        rows.append([method, len(datasets), mean, *(["", ""] if method == baseline else contests)])
    return table(["Method", "Sets", "Mean", "Against its baseline", "In the thesis"], rows)


def mmd(study):
    p_values = study.ours["bag", "p_value"]["MMD test"]
    datasets = [name for name in common(study.ours[BAGS], ["CC-NSK", "NSK"]) if p_values.get(name)]
    if len(datasets) < 3:
        return "The MMD test was not run."
    gains = np.divide(*matrix(study.ours[BAGS], ["CC-NSK", "NSK"], datasets).T)
    fit = stats.pearsonr(np.log([p_values[name] for name in datasets]), gains)
    return (
        f"Over the {len(datasets)} datasets whose MMD test has p > 0, Pearson's correlation between log p and CC-NSK's "
        f"accuracy relative to\nNSK's is {fit.statistic:.2f} (p = {fit.pvalue:.2g}). The thesis has 0.35."
    )


def active(study):
    rows, shown = [], (0, 10, 30)
    for method, baseline, measure, datasets in against_baselines(study):
        own, plain = (
            np.array([[study.curves[dataset, label, *measure][n] for dataset in datasets] for n in shown])
            for label in (method, baseline)
        )
        contests = ["" if method == baseline else f"; {contest(gains)}" for gains in own - plain]
        rows.append([method, len(datasets), *map("{:.3f}{}".format, own.mean(axis=1), contests)])
    return table(["Method", "Sets", *(f"{n} queries" for n in shown)], rows)


def shortened(datasets):
    """Runs of one group's datasets, as their first and last."""
    runs, order = [], list(registry.entries())
    for name in sorted(datasets, key=order.index):
        before = order[order.index(name) - 1]
        if runs and runs[-1][-1] == before and before[:-2] == name[:-2]:
            runs[-1].append(name)
        else:
            runs.append([name])
    return ", ".join(f"{run[0]}–{run[-1][-2:]}" if len(run) > 2 else ", ".join(run) for run in runs)


def coverage(studies, datasets):
    """Tabulate how many pairs of dataset and method each study has run."""
    pairs = {study.name: study.pairs(datasets) for study in studies}
    rows = [[f"`{name}`", f"{sum(own.values())} of {len(own)}"] for name, own in pairs.items()]
    return table(["Study", "Pairs of dataset and method that were run"], rows)


def not_run(studies, datasets):
    rows = []
    for study in studies:
        left, alike = defaultdict(list), defaultdict(list)
        for (method, dataset), was_run in study.pairs(datasets).items():
            if not was_run:
                left[method].append(dataset)
        for method, missing in left.items():
            alike[shortened(missing)].append(method)
        for missing, methods in alike.items():
            rows.append([f"`{study.name}`", "All" if methods == study.methods else ", ".join(methods), missing])
    return table(["Study", "Methods", "Not run on"], rows) if rows else "All of these were run."


def related_instances():
    """Tabulate the graph kernels beside the set kernels, for each of the talk's four kinds of task."""
    files = (CATALOGS / "results" / f"talk-{name}.csv" for name in ("graphs", "corel", "lj"))
    figures = by_measure(row for file in files for row in read(file))
    methods, accuracy, rmse = Study.load("talk-graphs").labels, figures[BAGS], figures["bag", "rmse"]
    classic, texts = [*registry.expand("musk"), *registry.expand("animals")], list(registry.expand("newsgroups"))
    tasks = [("Classic, 5 sets", accuracy, classic), ("Newsgroups, 20 sets", accuracy, texts)]
    tasks += [("Both, 25 sets", accuracy, classic + texts), ("Corel, 20 classes", accuracy, ["corel2000"])]
    tasks += [(f"`{name}`, RMSE", rmse, [name]) for name in rmse["NSK"]]
    pairs, rows = [("miGraph", "MI-Kernel"), ("miGraph", "NSK"), ("MIGraph", "MI-Kernel")], []
    for title, own, datasets in tasks:
        values = dict(zip(methods, matrix(own, methods, datasets).T, strict=True))
        tests = [contest(values[graph] - values[plain]) if len(datasets) > 1 else "" for graph, plain in pairs]
        rows.append([title, *(f"{column.mean():.3f}" for column in values.values()), *tests])
    return table(["Task", *methods, *(f"{graph} against {plain}" for graph, plain in pairs)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("catalog", type=Path, nargs="?")
    if catalog := parser.parse_args().catalog:
        export(CatalogFiles(catalog))
    studies = ch5, ch6, ch7, ch8, learning = [Reproduced(name) for name in STUDIES]
    at_hand = {row["dataset"] for row in ch6.rows}  # chapter 6 was run on every dataset that could be had
    tables = {
        "coverage": coverage(studies, at_hand),
        "not run": not_run(studies, at_hand),
        "chapter 5": means_and_ranks(ch5),
        "ranking by SIL": ranking_by_sil(ch5),
        "chapter 6": means_and_ranks(ch6),
        "chapter 6 by group": by_family(ch6),
        "chapter 7": means_and_ranks(ch7),
        "chapter 7 by group": by_family(ch7),
        "chapter 8": shuffling(ch8),
        "mmd": mmd(ch8),
        "active": active(learning),
        "related instances": related_instances(),
    }
    fill(DOCS / "reproduction.md", tables)


if __name__ == "__main__":
    main()
