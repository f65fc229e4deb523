"""Times the whole job on generated texts with many classes, beside scikit-learn on the pooled rows."""

import argparse
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import print_table, run, run_peer

# The words of a typical text, the share of them that is on its class's topic, and a topic's words.
WORDS, ON_TOPIC, TOPIC_WORDS = 150, 0.08, 400
# More than a peer's imports take, which are off the clock.
IMPORT_SECONDS = 10


def write_texts(files: list[Path], rows: int, features: int, classes: int) -> None:
    """Words follow Zipf's law and are weighted by tf-idf. A fifth as many rows again are for testing."""
    # Imported here, since this process's memory would count towards its children's peaks.
    import numpy as np
    from scipy.sparse import csr_matrix
    from sklearn.datasets import dump_svmlight_file
    from sklearn.feature_extraction.text import TfidfTransformer

    rng, count = np.random.default_rng(0), rows + rows // 5

    def zipf(choices: int, size: int) -> np.ndarray:
        odds = 1 / (np.arange(choices) + 10)
        return rng.choice(choices, size, p=odds / odds.sum())

    labels, topics = zipf(classes, count), rng.integers(features, size=(classes, TOPIC_WORDS))
    text = np.repeat(np.arange(count), 5 + rng.lognormal(np.log(WORDS), 0.6, count).astype(int))
    words = np.where(
        rng.random(len(text)) < ON_TOPIC,
        topics[labels[text], zipf(TOPIC_WORDS, len(text))],
        rng.permutation(features)[zipf(features, len(text))],
    )
    counts = csr_matrix((np.ones(len(text)), (text, words)), (count, features))
    weights = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    for file, part in zip(files, [slice(rows), slice(rows, None)], strict=True):
        dump_svmlight_file(weights[part], labels[part], str(file), zero_based=False)


def main(scratch: Path, shape: list[int], solvers: list[str], patience: float | None) -> None:
    files = [scratch / "train.svm", scratch / "test.svm"]
    writer = Process(target=write_texts, args=(files, *shape))
    writer.start()
    writer.join()
    ours = run("--train", files[0], "--test", files[1], "--loss", "softmax")

    def cells(own: dict[str, Any]) -> list[str]:
        if not own:
            return ["stopped", "", "", f"over {patience}"]
        scores = [f"{own['test_loss']:.3f}", f"{own['test_accuracy']:.1%}"]
        return [*scores, f"{own['seconds']:.0f}", f"{own['seconds'] / ours['seconds']:.1f}"]

    name = (
        f"bilevel, {ours['status']} in {ours['rounds']} rounds and {ours['peak_megabytes']:.0f} MB"
    )
    table, seconds = (
        [[name, *cells(ours)]],
        patience and patience * ours["seconds"] + IMPORT_SECONDS,
    )
    for solver in solvers:
        theirs = run_peer("in_sklearn", "sparse", solver, -1, 1, *files, seconds=seconds)
        table.append([f"scikit-learn, {solver}", *cells(theirs)])
    print_table(["implementation", "log loss", "accuracy", "seconds", "times bilevel's"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    counts = ("ROWS", "FEATURES", "CLASSES")
    parser.add_argument("--shape", type=int, nargs=3, default=[10_000, 50_000, 100], metavar=counts)
    parser.add_argument("--solvers", nargs="*", default=["newton-cg", "lbfgs"], help="the peer's")
    parser.add_argument("--patience", type=float, help="stop a peer at so many times our time")
    arguments = parser.parse_args()
    with TemporaryDirectory() as root:
        main(Path(root), arguments.shape, arguments.solvers, arguments.patience)
