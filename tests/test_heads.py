import random

import pytest
import torch
from per_label import PerLabelHeads
from torch.testing import assert_close

from thmm.heads_thmm import NOT_SCORED, Dense, Level, NodeHeads, TrunkHeads
from thmm.taxonomy_thmm import Taxonomy


def random_tree(seed, size=25):
    rng = random.Random(seed)
    parents = {}
    for i in range(size):
        parents[f"n{i}"] = rng.choice([None, *parents]) if i > 1 else None
    return Taxonomy.from_parents(parents)


def batched(taxonomy, inputs=6, width=5, dropout=0.0, linked=True):
    torch.manual_seed(0)
    heads = NodeHeads(taxonomy, inputs, width, dropout, linked).double()
    for module in heads.modules():
        if isinstance(module, Dense):
            module.reset_parameters()
    return heads


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("linked", [True, False])
def test_outputs_and_gradients_equal_a_module_per_label(seed, linked):
    taxonomy = random_tree(seed)
    heads = batched(taxonomy, linked=linked)
    plain = PerLabelHeads(taxonomy, 6, 5, 0.0, linked).double().copy_from(heads)
    documents = torch.randn(7, 6, dtype=torch.double, requires_grad=True)
    pull = torch.randn(7, len(taxonomy), dtype=torch.double)

    into_documents = []
    for module in (heads, plain):
        (module(documents) * pull).sum().backward()
        into_documents.append(documents.grad)
        documents.grad = None

    assert_close(heads(documents), plain(documents))
    assert_close(heads.eval()(documents), plain(documents))
    assert_close(*into_documents)
    for own, gradient in plain.beside(heads, lambda parameter: parameter.grad):
        assert_close(own.grad, gradient)


@pytest.mark.parametrize("records", [1, 8, 9, 40])
def test_float32_scoring_equals_a_module_per_label_at_any_batch_size(records):
    taxonomy = random_tree(0)
    heads, documents = batched(taxonomy).float().eval(), torch.randn(records, 6)
    with torch.no_grad():
        assert_close(heads(documents), PerLabelHeads(taxonomy, 6, 5, 0.0).copy_from(heads)(documents))


def test_gradients_accumulate_and_those_kept_are_not_overwritten():
    heads = batched(random_tree(0))
    weight = heads.levels[1].hidden.weight
    batches = torch.randn(2, 4, 6, dtype=torch.double)
    first, second = (torch.autograd.grad(heads(batch).sum(), weight)[0] for batch in batches)
    assert not torch.equal(first, second)
    for batch in batches:
        heads(batch).sum().backward()
    assert_close(weight.grad, first + second)


def test_dropout_drops_its_share_and_keeps_the_mean_and_the_gradient():
    level = Level(1, 1, 1, linked=False, dropout=0.25)
    torch.manual_seed(0)
    signs = torch.tensor([1.0, -1.0]).repeat(150_001).requires_grad_()
    kept = level._activate(signs.clone())
    (kept * 2).sum().backward()
    assert kept.unique().tolist() == pytest.approx([0, 4 / 3])
    assert not kept[1::2].any()
    assert kept[::2].mean().item() == pytest.approx(1, abs=0.01)
    assert_close(signs.grad, kept.detach() * 2)


def test_the_papers_heads_hold_251_million_parameters():
    parents = {f"s{i}": None for i in range(9)} | {f"c{i}": f"s{i % 9}" for i in range(128)}
    parents |= {f"u{i}": f"c{i % 128}" for i in range(630)}
    with torch.device("meta"):
        paper = NodeHeads(Taxonomy.from_parents(parents), 768, 256, 0.25, True)
        compact = TrunkHeads(Taxonomy.from_parents(parents), 768, 1024, 0.5)
    assert sum(p.numel() for p in paper.parameters()) == pytest.approx(251.5e6, rel=2e-3)
    assert sum(p.numel() for p in compact.parameters()) < 10e6


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("linked", [True, False])
def test_pruning_scores_exactly_the_labels_under_plausible_parents(seed, linked):
    taxonomy = random_tree(seed)
    heads = batched(taxonomy, linked=linked).eval()
    documents = 5 * torch.randn(9, 6, dtype=torch.double)
    with torch.no_grad():
        exact, pruned = heads(documents), heads(documents, prune_below=0.5)
    reached = torch.stack([(exact[:, taxonomy.path(i)[:-1]] >= 0).all(1) for i in range(len(taxonomy))], 1)
    assert not reached.all()
    assert_close(pruned, exact.masked_fill(~reached, NOT_SCORED))


def test_compact_heads_start_near_each_labels_rate():
    taxonomy = Taxonomy.from_parents({"a": None, "b": "a", "c": "b"})
    heads, rates = TrunkHeads(taxonomy, 4, 8, 0.5), torch.tensor([0.3, 0.1, 0.001])
    heads.start_from(rates)
    assert_close(heads(torch.randn(1, 4))[0].sigmoid(), rates)


@pytest.mark.parametrize("seed", range(4))
def test_up_and_down_follow_the_paths(seed):
    taxonomy, values = random_tree(seed), torch.randn(3, 25)
    for node in range(25):
        below = [other for other in range(25) if node in taxonomy.path(other)]
        assert_close(taxonomy.down(values)[:, node], values[:, taxonomy.path(node)].amin(1))
        assert_close(taxonomy.up(values)[:, node], values[:, below].amax(1))


def test_a_cycle_is_no_tree():
    with pytest.raises(ValueError, match=r"\['b', 'c'\]"):
        Taxonomy.from_parents({"a": None, "b": "c", "c": "b"})
