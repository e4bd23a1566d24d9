import json
import shutil

import pandas
import pytest
import torch
from tiny import PAPER, example, run_python, save_encoder, train_tiny
from torch.testing import assert_close
from transformers import AutoModel, AutoTokenizer

from thmm.configuration_thmm import THMMConfig
from thmm.dataset_builder.errors import InputError
from thmm.loading import load_classifier
from thmm.modeling_thmm import THMMModel
from thmm.processing_thmm import THMMProcessor

RECORDS = example("test")


@pytest.fixture(scope="module", params=["tiny_model", "tiny_paper_model"])
def classifier(request):
    return load_classifier(str(request.getfixturevalue(request.param)))


@pytest.fixture(scope="module")
def default(tiny_model):
    return load_classifier(str(tiny_model))


@torch.no_grad()
def logits(classifier, records):
    return classifier.model(**classifier.processor(records)).logits


def test_a_record_scores_the_same_alone_in_a_subset_and_in_another_order(classifier):
    before = {name: values.clone() for name, values in classifier.model.state_dict().items()}
    together = logits(classifier, RECORDS)
    for rows in ([3], [5, 1, 20], list(range(23, -1, -1))):
        assert_close(logits(classifier, [RECORDS[i] for i in rows]), together[rows], atol=1e-3, rtol=0)
    assert_close(classifier.model.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("model_type", ["bert", "modernbert", "mpnet", "distilbert", "t5"])
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_a_fresh_model_embeds_as_its_encoder_does_whatever_the_padding(tmp_path, model_type, pooling):
    from thmm.training.encoders import load_encoder

    encoder = load_encoder(str(save_encoder(tmp_path, model_type)))
    config = THMMConfig(
        encoder_config=encoder.model.config, pooling=pooling, fields=["abstract"], id2label={0: "A"}, parents=[-1]
    )
    model = THMMModel(config).eval()
    model.encoder.load_state_dict(encoder.model.state_dict())
    texts = ["a pump with a valve and a battery", "a pump with a valve and a"]
    with torch.no_grad():
        ours = model.features(**THMMProcessor(encoder.tokenizer)(texts)).fields[:, 0]
        for vector, text in zip(ours, texts, strict=True):
            states = encoder.model(encoder.tokenizer(text, return_tensors="pt")["input_ids"])[0][0]
            assert_close(vector, states[0] if pooling == "cls" else states.mean(0), atol=1e-5, rtol=0)


def test_an_empty_field_adds_nothing_and_costs_no_encoder_time(classifier):
    rows, mixer = [], classifier.model.mixer
    hook = classifier.model.encoder.register_forward_hook(lambda _, __, output: rows.append(len(output[0])))
    features = classifier.model.features(
        **classifier.processor([{"title": "a pump"}, {"claims": "a valve", "title": ""}])
    )
    hook.remove()
    assert sum(rows) == 2
    noise = torch.randn_like(features.fields) * ~features.present[..., None]
    assert_close(mixer(features.fields + noise, features.present), mixer(features.fields, features.present))


@pytest.mark.parametrize("options", [{}, {"threshold": 0.55}, {"top_k": 2}, {"threshold": "macro", "top_k": 1}])
def test_decisions_include_their_ancestors(classifier, options):
    results = classifier(RECORDS, **options)
    assert any(results)
    for result in results:
        labels = {entry["label"] for entry in result}
        assert labels == {label[:length] for label in labels for length in (1, 3, 4)}
        if "top_k" in options:
            assert sum(len(label) == 4 for label in labels) <= options["top_k"]


def test_threshold_and_top_k_are_set_at_call_time(default):
    scores = dict(zip(default.model.config.labels, logits(default, RECORDS[:1])[0].sigmoid().tolist(), strict=True))
    for threshold in (0, 0.01, 0.9):
        decided = {entry["label"]: entry["score"] for entry in default(RECORDS[0], threshold=threshold)}
        assert decided == pytest.approx({label: score for label, score in scores.items() if score >= threshold})
    best = sorted((label for label in scores if len(label) == 4), key=scores.get, reverse=True)[:3]
    assert [entry["label"] for entry in default(RECORDS[0], top_k=3) if len(entry["label"]) == 4] == best


@pytest.mark.parametrize("options", [{"threshold": 2}, {"threshold": "best"}, {"threshold": "nan"}, {"top_k": 0}])
def test_a_bad_decision_rule_is_refused(default, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        default(RECORDS[0], **options)


def test_the_pipeline_takes_strings_lists_and_streams(default):
    text = RECORDS[0]["abstract"]
    assert default(text) == default({"abstract": text}) == default([text])[0]
    assert default([]) == []
    streamed = default(iter(RECORDS), batch_size=5)
    assert [[e["label"] for e in r] for r in streamed] == [[e["label"] for e in r] for r in default(RECORDS)]
    with pytest.warns(UserWarning, match="no text"):
        assert default([{"title": " "}]) == [[]]


def test_the_pipeline_takes_tables(default):
    columns = {"title": ["battery cell", "robot arm"], "abstract": [None, "a gripper"]}
    expected = default([{"title": "battery cell"}, {"title": "robot arm", "abstract": "a gripper"}])
    frame = pandas.DataFrame(columns).convert_dtypes()
    assert default(columns, truncation=True) == default(frame) == expected
    assert default(frame["title"]) == default(columns["title"])
    assert default(frame.iloc[0]) == default({"title": "battery cell"})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_copes_with_empty_fields(default, tiny_model, dtype):
    records = [{"title": "battery cell"}, RECORDS[0]]
    half = THMMModel.from_pretrained(tiny_model, dtype=dtype)(**default.processor(records)).logits
    assert_close(half.float().sigmoid(), logits(default, records).sigmoid(), atol=0.15, rtol=0)


def test_a_child_never_scores_above_its_parent(default):
    scores, parents = logits(default, RECORDS), default.model.config.parents
    assert all((scores[:, i] <= scores[:, parent]).all() for i, parent in enumerate(parents) if parent >= 0)


def test_a_training_patent_does_not_vote_for_itself(default):
    model, memory = default.model, default.model.signals["memory"]
    features = model.features(**default.processor(example("train")[:1]))
    assert memory.patents()[0] == [example("train")[0][key] for key in ("patent_id", "title")]
    before = model.channels(features)["memory"]
    memory.labels[0], kept = len(model.config.parents) - 1, memory.labels[0].clone()
    after = model.channels(features)["memory"]
    features.fingerprints += 1
    as_another_patent = model.channels(features)["memory"]
    memory.labels[0] = kept
    assert_close(after, before)
    assert as_another_patent[0, -1, 0] > before[0, -1, 0] + 0.5


def test_words_past_the_last_token_still_count(default):
    filler, node = "1 " * 3000, default.model.config.label2id["H01M"]
    plain, ending = logits(default, [{"detail_desc": filler}, {"detail_desc": filler + "battery anode cathode cell"}])
    assert ending[node] > plain[node] + 1


def test_labels_give_a_loss_that_reaches_the_encoder(tiny_model):
    classifier = load_classifier(str(tiny_model))
    output = classifier.model.train()(**classifier.processor(RECORDS[:2]), labels=torch.ones(2, 30))
    output.loss.backward()
    assert classifier.model.get_input_embeddings().weight.grad.abs().sum() > 0


def test_tokens_from_a_bare_tokenizer_are_refused(default):
    with pytest.raises(ValueError, match="AutoProcessor"):
        default.model(default.tokenizer("a pump", return_tensors="pt")["input_ids"], torch.ones(1, 4))


WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules.update(dict.fromkeys(["thmm", "datasets", "evaluate", "sklearn", "lxml"]))
from transformers import AutoModel, AutoModelForSequenceClassification, AutoProcessor, pipeline

records, found = json.loads(sys.stdin.read()), {}
for folder in sys.argv[1:]:
    found[folder] = scores = []
    for name, next_name in [(folder, "again"), ("again", "and-again")]:
        processor = AutoProcessor.from_pretrained(name, trust_remote_code=True)
        for auto in (AutoModel, AutoModelForSequenceClassification):
            model = auto.from_pretrained(name, trust_remote_code=True)
            scores.append(model(**processor(records, return_tensors="pt")).logits.sigmoid().tolist())
        classify = pipeline("patent-classification", model=name, trust_remote_code=True)
        results = [{e["label"]: e["score"] for e in result} for result in classify(records, threshold=0)]
        scores.append([[result[model.config.id2label[i]] for i in range(len(result))] for result in results])
        model.save_pretrained(next_name)
        processor.save_pretrained(next_name)
    classify.save_pretrained("piped")
    assert pipeline(model="piped", trust_remote_code=True)(records[0]) == classify(records[0])
print(json.dumps(found))
"""


def test_it_loads_as_remote_code_without_the_package_and_again_after_saving(tiny_model, tiny_paper_model, tmp_path):
    modern = train_tiny(save_encoder(tmp_path / "encoder", "modernbert"), tmp_path / "modern", **PAPER)
    folders = [tiny_model, tiny_paper_model, modern]
    done = run_python("-c", WITHOUT_THE_PACKAGE, *folders, cwd=tmp_path, input=json.dumps(RECORDS[:3]))
    assert done.returncode == 0, done.stderr
    for folder in folders:
        expected = logits(load_classifier(str(folder)), RECORDS[:3]).sigmoid()
        assert_close(torch.tensor(json.loads(done.stdout)[str(folder)]), expected.expand(6, -1, -1), atol=1e-5, rtol=0)
        assert {file.suffix for file in folder.iterdir()} == {".json", ".md", ".py", ".safetensors"}


def test_an_encoder_stored_as_scibert_is(tiny_encoder, tmp_path):
    old = tmp_path / "old"
    old.mkdir()
    shutil.copy(tiny_encoder / "config.json", old)
    weights = AutoModel.from_pretrained(tiny_encoder).state_dict()
    torch.save({f"bert.{name}": values for name, values in weights.items()}, old / "pytorch_model.bin")
    tokens = AutoTokenizer.from_pretrained(tiny_encoder).get_vocab()
    (old / "vocab.txt").write_text("\n".join(sorted(tokens, key=tokens.get)) + "\n")

    trained = load_classifier(str(train_tiny(old, tmp_path / "model", preset="paper", first_stage=False, head_width=4)))
    assert trained.model.config.pooling == "cls"
    assert trained.processor("Battery")["input_ids"][0, 1, 0].tolist() == [2, tokens["battery"], 3]
    assert_close(trained.model.get_input_embeddings().weight, weights["embeddings.word_embeddings.weight"])


def test_what_is_no_model_gets_a_message(tiny_model, tiny_encoder, tmp_path):
    damaged, newer = (shutil.copytree(tiny_model, tmp_path / name) for name in ("damaged", "newer"))
    (damaged / "model.safetensors").write_bytes((tiny_model / "model.safetensors").read_bytes()[:5000])
    (newer / "config.json").write_text(json.dumps({"model_type": "thmm", "format_version": 99}))
    cases = {tmp_path / "absent": "--model", tiny_encoder: "no finished thmm", damaged: "damaged", newer: "Upgrade"}
    for folder, message in cases.items():
        with pytest.raises(InputError, match=message):
            load_classifier(str(folder))
