import json
import os
import socket

import pytest
import torch
from huggingface_hub import ModelCard
from loopback_hub import LoopbackHub
from safetensors.torch import load_file
from tiny import EXAMPLE, PAPER, example, run_python, train_tiny, write_jsonl
from torch.testing import assert_close

from thmm.cli import main
from thmm.dataset_builder.errors import InputError
from thmm.evaluation import predict, read_split, score_logits
from thmm.loading import load_classifier, load_config
from thmm.training import cache, trainer
from thmm.training.settings import parse_options, resolve

QUICK = {"heads": "flat", "signals": [], "num_train_epochs": 1}


def weights(folder):
    return load_file(folder / "model.safetensors")


def results(folder):
    return json.loads((folder / "test_results.json").read_text())


def test_the_default_learns_and_its_results_are_those_of_the_saved_model(tiny_model):
    classifier = load_classifier(str(tiny_model))
    config, reported = classifier.model.config, results(tiny_model)
    split = read_split(config, str(EXAMPLE))
    figures = score_logits(config, predict(classifier, split)[0], split.truth(config.taxonomy))
    assert reported["micro_f1"] == figures["micro_f1"] > 0.8
    assert reported["macro_f1"] == figures["macro_f1"]

    card = ModelCard.load(tiny_model / "README.md")
    listed = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert listed["macro_f1"] == round(figures["macro_f1"], 4)
    assert "synthetic and model-written" in card.text
    assert "synthetic and model-written" in reported["dataset"]
    assert str(tiny_model.parent.parent) not in card.content + (tiny_model / "config.json").read_text()


def test_a_bare_abstract_is_enough_for_a_model_of_six_fields(tiny_model):
    records = example("test")
    found = load_classifier(str(tiny_model))([record["abstract"] or record["claims"] for record in records], top_k=1)
    assert sum(labels[-1]["label"] in record["labels"] for labels, record in zip(found, records, strict=True)) >= 18


def test_the_paper_preset_is_the_paper():
    settings, args = resolve({"preset": "paper", "output_dir": "out"})
    assert (settings.encoder, settings.first_stage) == ("allenai/scibert_scivocab_uncased", True)
    assert (settings.heads, settings.aggregation, settings.signals, settings.threshold) == ("node", "sum", [], "0.5")
    assert (args.learning_rate, args.train_batch_size, args.num_train_epochs, settings.patience) == (1e-3, 64, 50, 7)
    assert (args.weight_decay, args.max_grad_norm, args.lr_scheduler_type) == (0, 0, "constant")
    assert resolve({"preset": "paper", "output_dir": "out", "freeze_encoder": False})[1].learning_rate == 1e-5


def test_flags_win_over_a_config_file_and_that_over_the_preset(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "preset: paper\nlearning_rate: 1e-4\nseed: 1\nsave_strategy: no\nmax_lengths: {claims: 99}\n"
    )
    settings, args = resolve(parse_options(["--config", str(tmp_path / "a.yaml"), "--seed", "2", "--output_dir", "o"]))
    assert (settings.heads, settings.max_lengths, args.learning_rate, args.seed) == ("node", ["claims=99"], 1e-4, 2)


class Killed(BaseException):
    pass


def kill_after(monkeypatch, owner, name, calls):
    original, made = getattr(owner, name), []

    def counted(*arguments, **options):
        result = original(*arguments, **options)
        made.append(name)
        if len(made) == calls:
            raise Killed
        return result

    monkeypatch.setattr(owner, name, counted)


@pytest.fixture(scope="module")
def stopped_early(tiny_encoder, tmp_path_factory):
    """A run that stops early, with its options and the validation macro-F1 of each epoch."""
    options, history, figures = PAPER | {"num_train_epochs": 30, "patience": 2}, [], trainer._validation_figures
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "_validation_figures", lambda *a: history.append(figures(*a)) or history[-1])
        folder = train_tiny(tiny_encoder, tmp_path_factory.mktemp("early") / "model", **options)
    return folder, options, [epoch["macro_f1"] for epoch in history]


def test_training_stops_early_and_saves_the_best_weights(stopped_early):
    folder, _, history = stopped_early
    assert history.index(max(history)) == len(history) - 3 < 27
    assert history[:3] == [0, 0, 0] and max(history) > 0  # epochs before the first right label cost no patience
    classifier = load_classifier(str(folder))
    split = read_split(config := classifier.model.config, str(EXAMPLE), "validation")
    assert score_logits(config, predict(classifier, split)[0], split.truth(config.taxonomy))["macro_f1"] == max(history)


@pytest.mark.parametrize("moment", ["within a checkpoint", "after a checkpoint", "after the last checkpoint"])
def test_a_killed_run_resumes_to_the_same_weights(stopped_early, tiny_encoder, tmp_path, monkeypatch, moment):
    whole, options, history = stopped_early
    step = "_save_optimizer_and_scheduler" if moment.startswith("within") else "_save_checkpoint"
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_after(patch, trainer._Trainer, step, len(history) - ("last" not in moment))
        train_tiny(tiny_encoder, tmp_path, **options)
    assert not (tmp_path / "config.json").exists()
    with pytest.raises(InputError, match="differs in: seed"):
        train_tiny(tiny_encoder, tmp_path, **options, seed=1)

    kill_after(monkeypatch, trainer._Trainer, "_save_checkpoint", 3)  # starting afresh would get this far
    assert_close(weights(train_tiny(tiny_encoder, tmp_path, **options)), weights(whole), atol=0, rtol=0)
    assert not (tmp_path / "checkpoints").exists()


def test_a_seed_repeats_the_default_and_nothing_is_embedded_twice(tiny_model, tiny_encoder, tmp_path, monkeypatch):
    kill_after(monkeypatch, cache, "encode_windows", 1)
    assert_close(weights(train_tiny(tiny_encoder, tmp_path / "again")), weights(tiny_model), atol=0, rtol=0)
    subsets = [train_tiny(tiny_encoder, tmp_path / str(seed), **QUICK, fields=["title"], seed=seed) for seed in (1, 2)]
    assert not torch.equal(*(weights(folder)["heads.weight"] for folder in subsets))


def test_a_finished_model_is_overwritten_only_when_asked(tiny_encoder, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    train_tiny(tiny_encoder, tmp_path, **QUICK)
    with pytest.raises(InputError, match="--overwrite"):
        train_tiny(tiny_encoder, tmp_path, **QUICK, level="class")
    assert "A01G" in load_config(str(tmp_path)).labels
    train_tiny(tiny_encoder, tmp_path, **QUICK, level="class", overwrite=True)
    assert {len(label) for label in load_config(str(tmp_path)).labels} == {1, 3}
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_two_stages_fine_tune_the_encoder_then_freeze_it(tiny_encoder, tmp_path):
    options = PAPER | {"first_stage": True, "first_stage_epochs": 1, "aggregation": "concat"}
    staged = train_tiny(tiny_encoder, tmp_path / "staged", **options)
    reused = train_tiny(staged / "first_stage", tmp_path / "reused", **options)
    name = "embeddings.word_embeddings.weight"
    first = weights(staged / "first_stage")[f"encoder.{name}"]
    assert load_config(str(staged / "first_stage")).fields == ["title+abstract"]
    assert 0 < (first - weights(tiny_encoder)[name]).abs().max() < 1e-3  # at the paper's 1e-5, not the heads' rate
    assert torch.equal(first, weights(staged)[f"encoder.{name}"])
    assert not (reused / "first_stage").exists()
    assert_close(weights(reused), weights(staged), atol=0, rtol=0)


def test_the_default_fine_tunes_with_the_encoders_own_learning_rate(tiny_encoder, tmp_path):
    options = {"freeze_encoder": False, "fields": ["title"], "num_train_epochs": 1, "encoder_learning_rate": 1e-5}
    name = "embeddings.word_embeddings.weight"
    moved = weights(train_tiny(tiny_encoder, tmp_path, **options))[f"encoder.{name}"] - weights(tiny_encoder)[name]
    assert 0 < moved.abs().max() < 1e-3
    assert results(tmp_path)["micro_f1"] > 0.4


@pytest.mark.parametrize("more", [[], ["--freeze_encoder", "false", "--fields", "title"]], ids=["frozen", "unfrozen"])
def test_two_processes_evaluate_every_row_once(tiny_encoder, tmp_path, more):
    for split, size in (("train", 37), ("validation", 11), ("test", 13)):
        write_jsonl(tmp_path / "data" / f"{split}.jsonl", example(split)[:size])
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    flags = ["--dataset", tmp_path / "data", "--encoder", tiny_encoder, "--output_dir", tmp_path / "model", "--use_cpu"]
    flags += ["--num_train_epochs", 2, "--per_device_eval_batch_size", 4, "--cache_dir", tmp_path / "cache", *more]
    done = run_python(*launch, "train.py", *flags, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0, done.stderr

    classifier, reported = load_classifier(str(tmp_path / "model")), results(tmp_path / "model")
    assert (reported["world_size"], reported["rows"]) == (2, 13)
    split = read_split(config := classifier.model.config, str(tmp_path / "data"))
    alone = score_logits(config, predict(classifier, split)[0], split.truth(config.taxonomy))
    assert reported["micro_f1"] == alone["micro_f1"]
    assert reported["calibration_error"] == pytest.approx(alone["calibration_error"], abs=1e-4)


def test_main_groups_and_places_without_a_training_patent(tiny_encoder, tmp_path):
    titles = {"H01M": "batteries", "H01M4/00": "electrodes", "H01M6/00": "primary cells", "H01M6/02": "zebra"}
    titles |= {"B25J": "robot", "B25J9/00": "robot arms", "B25J15/00": "grippers"}
    (tmp_path / "cpc-section-H_20250501.txt").write_text("".join(f"{c}\t\t{t}\n" for c, t in titles.items()))
    codes = {"H01M": "H01M 4/38", "B25J": "B25J 9/16"}
    records = [r | {"labels": [codes[r["labels"][0]]]} for r in example("train") if r["labels"][0] in codes]
    options = {"dataset": str(write_jsonl(tmp_path / "all.jsonl", records)), "titles": str(tmp_path)}
    folder = train_tiny(tiny_encoder, tmp_path / "model", **options, level="main_group", whole_scheme=True)

    classifier = load_classifier(str(folder))
    config = classifier.model.config
    unseen = config.label2id["H01M6/00"]
    assert (config.label_counts[unseen], config.titles[unseen], config.scheme_version) == (
        0,
        "primary cells",
        "2025.05",
    )
    assert (results(folder)["split"], results(folder)["labels"]) == ("cross-validation", 8)
    in_words = classifier.model.channels(classifier.model.features(**classifier.processor("zebra")))["titles"][0, :, 2]
    assert {config.labels[i] for i in in_words.nonzero()[:, 0]} == {"H", "H01", "H01M", "H01M6/00"}


TAXONOMY = """code,parent,title,description
E,,Energy,
E1,E,Batteries,battery cell anode cathode electrode electrolyte
M,,Machines,
M1,M,Robots,robot arm gripper joint
M2,M,Cycles,bicycle frame steering wheel fork
"""
DESCRIPTIONS = [row.rpartition(",")[2] for row in TAXONOMY.splitlines()[1:] if not row.endswith(",")]


def test_a_taxonomy_works_from_descriptions_alone(tiny_model, tmp_path):
    (tmp_path / "taxonomy.csv").write_text(TAXONOMY)
    folder = train_tiny(tiny_model, tmp_path / "model", taxonomy=str(tmp_path / "taxonomy.csv"))
    found = load_classifier(str(folder))(DESCRIPTIONS[:2], top_k=1)
    assert [[entry["label"] for entry in labels] for labels in found] == [["E", "E1"], ["M", "M1"]]
    assert results(folder)["rows"] == 0


def test_a_category_without_examples_and_patents_without_a_category(tiny_encoder, tmp_path):
    (tmp_path / "taxonomy.csv").write_text(TAXONOMY)
    names = {"H01M": "Batteries", "B25J": "M1"}
    records = [r for r in example("train") if "B62K" not in r["labels"]]
    records = [r | {"labels": [names[code] for code in r["labels"] if code in names]} for r in records]
    options = {"dataset": str(write_jsonl(tmp_path / "all.jsonl", records)), "taxonomy": str(tmp_path / "taxonomy.csv")}
    classifier = load_classifier(str(train_tiny(tiny_encoder, tmp_path / "model", **options)))

    assert [entry["label"] for entry in classifier("bicycle frame with a steering fork and a wheel")] == ["M", "M2"]
    assert classifier(next(r for r in example("test") if r["labels"] == ["C02F"])) == []


@pytest.mark.parametrize("examples", [(1, 1, 1), (3, 0, 0), (2, 1, 1), (3, 3, 0)])
def test_a_very_few_examples_do_not_undo_the_descriptions(tiny_encoder, tmp_path, examples):
    (tmp_path / "taxonomy.csv").write_text(TAXONOMY)
    records = []
    for (code, label), count in zip({"H01M": "E1", "B25J": "M1", "B62K": "M2"}.items(), examples, strict=True):
        records += [r | {"labels": [label]} for r in example("train") if r["labels"] == [code]][:count]
    options = {"dataset": str(write_jsonl(tmp_path / "all.jsonl", records)), "taxonomy": str(tmp_path / "taxonomy.csv")}
    classifier = load_classifier(str(train_tiny(tiny_encoder, tmp_path / "model", **options)))
    assert [labels[-1]["label"] for labels in classifier(DESCRIPTIONS, top_k=1)] == ["E1", "M1", "M2"]


def test_tuning_moves_patents_toward_their_titles(tiny_model, tiny_encoder, tmp_path):
    options = {"preset": "tuned", "first_stage_epochs": 12, "encoder_learning_rate": 0.01, "signals": ["titles"]}

    def share_nearest_their_title(folder):
        classifier, records = load_classifier(str(folder)), example("train")
        model, leaves = classifier.model, classifier.model.config.taxonomy.leaves
        nearest = model.channels(model.features(**classifier.processor(records)))["titles"][:, leaves, 0].argmax(1)
        return sum(model.config.labels[leaves[i]] in r["labels"] for i, r in zip(nearest, records, strict=True)) / 96

    tuned = train_tiny(tiny_encoder, tmp_path, **options, num_train_epochs=1)
    assert share_nearest_their_title(tuned) > share_nearest_their_title(tiny_model) + 0.15


def test_push_then_load_by_id(tiny_encoder, tmp_path):
    push = {"push_to_hub": True, "hub_model_id": "tester/patents", "signals": ["memory"], "num_train_epochs": 1}
    write_jsonl(tmp_path / "model" / "private" / "data.jsonl", example("test"))
    with LoopbackHub(tmp_path / "hub") as hub, hub.connected():
        with pytest.raises(InputError, match=r"96 training patents.*--publish_memory"):
            train_tiny(tiny_encoder, tmp_path / "model", **push)
        with pytest.raises(InputError, match="may not write to somebody"):
            train_tiny(tiny_encoder, tmp_path / "model", **push | {"hub_model_id": "somebody/patents"})
        assert os.listdir(tmp_path / "model") == ["private"]

        hub.fail_commits = True
        with pytest.raises(InputError, match="thmm publish model"):
            train_tiny(tiny_encoder, tmp_path / "model", **push, publish_memory=True)
        expected = load_classifier(str(tmp_path / "model"))("battery")

        hub.fail_commits = False
        train_tiny(tiny_encoder, tmp_path / "model", **push, publish_memory=True, overwrite=True)
        assert set(hub.files("tester/patents", "model")) == set(os.listdir(tmp_path / "model")) - {"private"}
        code = "import transformers as t; print(t.pipeline(model='tester/patents', trust_remote_code=True)('battery'))"
        done = run_python("-c", code, cwd=tmp_path, env=hub.environment())
    assert done.stdout.strip() == str(expected), done.stderr


@pytest.mark.parametrize(
    ("flags", "files", "message"),
    [
        ("--dataset absent.csv", {}, "absent.csv does not exist"),
        ("--dataset a.csv", {"a.csv": "id,title\n1,Pump\n"}, "label"),
        ("--dataset a.csv", {"a.csv": "title,labels\nPump,F04B\nValve,F16\u00df\nFan,F04D\n"}, "a.csv, row 3"),
        ("--dataset .", {"train.csv": "title,labels\nPump,F04B\n", "test.csv": "title,labels\n"}, "test.csv"),
        ("--dataset a.csv --fields claims", {"a.csv": "title,labels\nPump,F04B\nFan,F04D\n"}, "--fields claims"),
        ("--dataset a.csv --level main_group", {"a.csv": "title,labels\nPump,F04B\nFan,F04D\n"}, "full symbols"),
        ("--encoder nobody/nothing", {}, "encoder nobody/nothing"),
        ("--fields summary", {}, "brief_summary"),
        ("--max_lengths claims", {}, "FIELD=N"),
        ("--report_to nowhere", {}, "not installed"),
        ("--metric_for_best_model f1", {}, "macro_f1"),
        ("--lr_scheduler_type cosine_with_min_lr", {}, "--lr_scheduler_kwargs"),
        ("--dataloader_drop_last", {}, "Leave it out"),
        ("--resume_from_checkpoint other/checkpoint-5", {}, "repeat its command"),
        ("--preset tuned --titles none", {}, "Add --titles"),
        ("--threshold 7", {}, "from 0 to 1"),
        ("--titles absent.zip", {}, "absent.zip"),
        ("--config a.json", {"a.json": '{"rate": 1}'}, "no option 'rate'"),
        ("--output_dir a.csv/model", {"a.csv": ""}, "not a folder"),
        ("--output_dir .", {"README.md": "Mine."}, "already holds README.md"),
    ],
)
def test_bad_input_gets_one_message_before_any_work(tiny_encoder, tmp_path, monkeypatch, capsys, flags, files, message):
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert main(["train", "--encoder", str(tiny_encoder), "--output_dir", "out", *flags.split()]) == 2
    assert message in capsys.readouterr().err.partition("thmm: error:")[2]
    assert sorted(os.listdir(tmp_path)) == sorted(files)
