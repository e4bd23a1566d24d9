"""A company's own taxonomy from few examples, beside sentence-transformers with logistic regression.

    python benchmarks/few_shot.py CORPUS --output_dir OUT [--split validation]

The stand-in is the twenty commonest subclasses of an IPC corpus, under the plain names in categories.csv. The names
and descriptions are model-written; the labels are the patent office's. The figure is top-1 accuracy: the share of
patents whose best-scoring category is one of theirs.
"""

import argparse
import csv
import json
import random
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from thmm.dataset_builder.splits import load_splits
from thmm.evaluation import predict, read_split, score_logits
from thmm.loading import load_classifier
from thmm.training.run import train
from thmm.training.settings import Settings

CATEGORIES = Path(__file__).with_name("categories.csv")
SEEDS = (1, 2, 3)
Patent = dict[str, Any]


class Peer:
    """The same encoder, on title and abstract as one text."""

    def __init__(self, categories: list[dict[str, str]], cache: Path) -> None:
        self.encoder, self.cache = SentenceTransformer(Settings.encoder), cache
        self.known: dict[str, list[float]] = json.loads(cache.read_text()) if cache.exists() else {}
        self.names = [category["title"] for category in categories]
        self.described = self.embed([{"title": c["title"] + ":", "abstract": c["description"]} for c in categories])

    def embed(self, patents: list[Patent]) -> np.ndarray:
        texts = [f"{patent['title']} {patent['abstract']}" for patent in patents]
        if new := sorted(set(texts) - self.known.keys()):
            self.known |= zip(new, self.encoder.encode(new, normalize_embeddings=True).tolist(), strict=True)
            self.cache.write_text(json.dumps(self.known))
        return np.array([self.known[text] for text in texts])

    def accuracy(self, examples: list[Patent], validation: list[Patent], scored: list[Patent]) -> float:
        """Its regularisation is chosen on the whole validation split, which thmm does not get."""
        if not examples:
            return _top1([self.names[i] for i in (self.embed(scored) @ self.described.T).argmax(1)], scored)
        rows = [(patent, label) for patent in examples for label in patent["labels"]]
        x, y = self.embed([patent for patent, _ in rows]), [label for _, label in rows]
        fits = [LogisticRegression(C=cost, max_iter=1000).fit(x, y) for cost in (1, 10, 100)]
        best = max(fits, key=lambda fit: _top1(fit.predict(self.embed(validation)), validation))
        return _top1(best.predict(self.embed(scored)), scored)


def _top1(best: list[str], patents: list[Patent]) -> float:
    return mean(label in patent["labels"] for label, patent in zip(best, patents, strict=True))


def sample(patents: list[Patent], names: list[str], shots: int, seed: int) -> list[Patent]:
    """`shots` patents for each category. Each keeps all its labels, so a category can end up with a few more."""
    left, chosen = random.Random(seed).sample(patents, len(patents)), []
    for name in names:
        taken = [patent for patent in left if name in patent["labels"]][:shots]
        left = [patent for patent in left if patent not in taken]
        chosen += taken
    return chosen


def ours(examples: list[Patent], scored: list[Patent], folder: Path, seed: int) -> dict[str, Any]:
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for name, patents in (("train", examples), ("test", scored)):
        if patents:
            (folder / "data" / f"{name}.jsonl").write_text("".join(json.dumps(patent) + "\n" for patent in patents))
    options = {"taxonomy": str(CATEGORIES), "output_dir": str(folder / "model"), "overwrite": True, "seed": seed}
    if examples:
        return train(options | {"dataset": str(folder / "data"), "disable_tqdm": True})
    train(options)
    classifier = load_classifier(str(folder / "model"))
    split = read_split(config := classifier.model.config, str(folder / "data"))
    return score_logits(config, predict(classifier, split)[0], split.truth(config.taxonomy))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    parser.add_argument("--shots", type=int, nargs="+", default=[0, 5, 10, 50])
    args = parser.parse_args()

    categories = list(csv.DictReader(CATEGORIES.read_text().splitlines()))
    names = {category["subclass"]: category["title"] for category in categories}
    splits = {
        name: [
            {"patent_id": row["patent_id"], "title": row["title"], "abstract": row["abstract"], "labels": labels}
            for row in rows.to_list()
            if (labels := [names[code] for code in row["labels"] if code in names])
        ]
        for name, rows in load_splits(args.corpus).items()
    }
    args.output_dir.mkdir(parents=True, exist_ok=True)
    peer, scored = Peer(categories, args.output_dir / "peer.json"), splits[args.split]
    print(f"{len(scored)} patents of the {args.split} split")
    for shots in args.shots:
        samples = {seed: sample(splits["train"], peer.names, shots, seed) for seed in SEEDS[: 3 if shots else 1]}
        runs = [ours(examples, scored, args.output_dir / f"{shots}-{seed}", seed) for seed, examples in samples.items()]
        theirs = mean(peer.accuracy(examples, splits["validation"], scored) for examples in samples.values())
        top1, macro, micro = (100 * mean(run[key] for run in runs) for key in ("top1_accuracy", "macro_f1", "micro_f1"))
        print(f"{shots:3} each: peer {100 * theirs:.1f}, thmm {top1:.1f} (F1 {macro:.1f} / {micro:.1f})", flush=True)


if __name__ == "__main__":
    main()
