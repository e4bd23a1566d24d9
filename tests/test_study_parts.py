import pytest
import torch

from thmm.baselines import label_config
from thmm.evaluation import score_decisions
from thmm.study.bootstrap import interval, resample_weights, resampled_f1
from thmm.study.claims import judge_claims, verdict_of
from thmm.study.paper import paper_figures
from thmm.study.rows import LETTERS, plan
from thmm.study.statistics import label_groups, token_lengths
from thmm.training.corpus import load_corpus
from thmm.training.settings import Settings


@pytest.fixture(scope="module")
def corpus():
    return load_corpus(Settings(), seed=0)


def test_six_fields_give_the_rows_of_table_4_in_order():
    names = [row.name for row in plan(LETTERS, levels=3) if row.kind not in ("svm", "unlinked", "flat")]
    assert names == list(paper_figures()["rows"])
    assert len(names) == 22


def test_the_quoted_micro_figures_agree_with_one_another():
    for figures in paper_figures()["rows"].values():
        precision, recall = figures["micro_precision"], figures["micro_recall"]
        assert 2 * precision * recall / (precision + recall) == pytest.approx(figures["micro_f1"], abs=0.0011)


def test_rows_pass_over_what_a_corpus_lacks():
    assert [row.name for row in plan({"claims", "brief_summary"}, levels=1)] == [
        *("twistbytes-c", "twistbytes-c+bs", "svm-c+bs", "single-c", "single-bs"),
        *("concat-c+bs", "sum-c+bs", "flat-c+bs"),
    ]


def test_a_resample_is_scored_as_the_metric_scores_it(corpus):
    config, truth = label_config(corpus), corpus.splits["train"].truth(corpus.taxonomy)
    decided = corpus.taxonomy.up(torch.rand(truth.shape, generator=torch.Generator().manual_seed(0))) > 0.8
    weights = resample_weights(len(truth))
    scores = resampled_f1(weights, [decided], truth)
    for resample in (0, 1, 2):
        rows = torch.arange(len(truth)).repeat_interleave(weights[resample].long())
        expected = score_decisions(config, [row.nonzero()[:, 0].tolist() for row in decided[rows]], truth[rows])
        assert len(rows) == len(truth)
        assert {name: float(values[resample]) for name, values in scores.items()} == pytest.approx(
            {name: expected[name] for name in scores}
        )


def test_an_interval_is_as_wide_as_theory_says():
    weights, right = resample_weights(400), (torch.arange(400) < 100).float()
    margin = 1.96 * (0.25 * 0.75 / 400) ** 0.5
    expected = {"difference": 0.25, "low": 0.25 - margin, "high": 0.25 + margin}
    assert interval(weights @ right / 400) == pytest.approx(expected, abs=0.006)


def test_claims_follow_the_decisions(corpus):
    config, truth = label_config(corpus), corpus.splits["train"].truth(corpus.taxonomy)
    half = truth & (torch.arange(len(truth)) % 2 == 0)[:, None]
    rows = {row.name: row for row in plan({"title", "abstract"}, levels=3)}
    runs = {"sum-t+a": [half], "concat-t+a": [truth], "unlinked-t+a": [half], "twistbytes-t+a": [truth & False]}
    claims = judge_claims(list(rows.values()), {rows[name]: one for name, one in runs.items()}, truth, config)
    verdicts = {claim["claim"]: claim["verdict"] for claim in claims}
    assert verdicts["Neural models win on rare labels"] == "held"
    assert verdicts["Sum beats concatenation"] == "contradicted"
    assert verdicts["The parent link helps"] == "not shown"
    assert verdicts["The brief summary is the best field"] == verdicts["More fields help"] == "not tested"


def test_a_claim_does_not_hold_while_a_comparison_is_missing():
    above = {"low": 0.01, "high": 0.02}
    assert [verdict_of([above], needed) for needed in (1, 2)] == ["held", "not shown"]


def test_the_groups_are_those_of_the_metric(corpus):
    config, truth = label_config(corpus), corpus.splits["test"].truth(corpus.taxonomy)
    groups = score_decisions(config, [[]] * len(truth), truth, groups=True)["groups"]
    assert {kind: {name: len(nodes) for name, nodes in by.items()} for kind, by in label_groups(config).items()} == {
        kind: {name: figures["labels"] for name, figures in by.items()} for kind, by in groups.items()
    }


def test_lengths_are_of_whole_fields(corpus):
    def by_words(texts, **options):
        return {"input_ids": [text.split() for text in texts]}

    train = corpus.splits["train"]
    words = [len(text.split()) for text in train.data["abstract"] if text]
    lengths = token_lengths(train, ["abstract"], by_words)["abstract"]
    assert (lengths["mean"], lengths["longest"]) == (pytest.approx(sum(words) / len(words)), max(words))
    assert sum(lengths["histogram"]) == len(words)
