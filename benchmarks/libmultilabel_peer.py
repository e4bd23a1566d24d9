"""An outside peer: LibMultiLabel's linear model with thresholding, on thmm's reader, label set and metric.

    python benchmarks/libmultilabel_peer.py CORPUS

CORPUS is a folder of train, validation and test files.
"""

import argparse
from typing import Any

from libmultilabel import linear
from scipy.sparse import csc_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

from thmm.evaluate_metric.evaluate_metric import hierarchical_scores
from thmm.processing_thmm import text_of
from thmm.training.corpus import load_corpus
from thmm.training.settings import Settings


class Truth(csc_matrix):
    """LibMultiLabel 0.10 counts each label's patents with `axis=2`, which older SciPy took for the columns' sums."""

    def sum(self, axis: int | None = None, **options: Any) -> Any:
        return super().sum(0 if axis == 2 else axis, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    corpus = load_corpus(Settings(dataset=parser.parse_args().corpus, titles="none"), seed=0)
    train, test, labels = corpus.splits["train"], corpus.splits["test"], corpus.taxonomy.labels
    seen, unseen = ([text_of(row, "+".join(corpus.fields)) for row in split.data.to_list()] for split in (train, test))

    # These options and the bias were chosen on us-cpc's validation split, where they double the defaults' macro-F1.
    tfidf = TfidfVectorizer(sublinear_tf=True, stop_words="english")
    truth = Truth(train.truth(corpus.taxonomy).numpy(), dtype=float)
    model = linear.train_thresholding(truth, tfidf.fit_transform(seen), options="-B 1 -m 1", verbose=False)
    values = linear.predict_values(model, tfidf.transform(unseen))
    decided = [[label for label, value in zip(labels, row, strict=True) if value > 0] for row in values]
    scores = hierarchical_scores(decided, test.labels, labels)
    print(f"macro-F1 {100 * scores['macro_f1']:.1f}, micro-F1 {100 * scores['micro_f1']:.1f} on {len(test)} patents")


if __name__ == "__main__":
    main()
