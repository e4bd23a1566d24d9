import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from loopback_hub import READ_TOKEN, TOKEN, LoopbackHub

from thmm.dataset_builder.errors import InputError
from thmm.hub import check_access, publish_metric, push_folder

LOAD_BY_ID = """
import json, datasets, evaluate

metric = evaluate.load("tester/tree-f1")
print(json.dumps({
    "recall": metric.compute(predictions=[["A01B"]], references=[["A01B", "G06F"]])["micro_recall"],
    "rows": datasets.load_dataset("tester/patents", split="train").to_list(),
    "streamed": list(datasets.load_dataset("tester/patents", split="train", streaming=True)),
}))
"""


@pytest.fixture
def hub(tmp_path):
    with LoopbackHub(tmp_path) as hub, hub.connected():
        yield hub


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "model"
    (folder / "checkpoint-1").mkdir(parents=True)
    for name in ("config.json", "model.safetensors", "checkpoint-1/optimizer.pt"):
        (folder / name).write_text(name)
    return folder


def fine_grained(namespace, permission):
    scope = {"entity": {"name": namespace}, "permissions": [permission]}
    return {"role": "fineGrained", "fineGrained": {"scoped": [scope]}}


def test_the_check_completes_the_id_and_creates_nothing(hub):
    assert check_access("model") == "tester/model"
    assert check_access("test-lab/data", "dataset") == "test-lab/data"
    assert not hub.repositories


@pytest.mark.parametrize(
    ("repo_id", "token", "message"),
    [
        ("tester/model", None, "there is none.*hf auth login"),
        ("tester/model", "hf_expired", "does not accept the token"),
        ("tester/model", READ_TOKEN, "may only read"),
        ("other-lab/model", TOKEN, "may not write to other-lab"),
        ("tester/my model", TOKEN, "not a Hub id"),
        ("runs/tester/model", TOKEN, "not a Hub id"),
    ],
)
def test_the_check_names_the_obstacle(hub, repo_id, token, message):
    with hub.connected(token), pytest.raises(InputError, match=message):
        check_access(repo_id)


def test_a_fine_grained_token_needs_the_namespace_or_the_repository(hub, folder):
    hub.tokens["hf_narrow"] = fine_grained("tester", "repo.write")
    assert check_access("model", token="hf_narrow") == "tester/model"
    with pytest.raises(InputError, match="no write access to the repositories of test-lab"):
        check_access("test-lab/model", token="hf_narrow")
    push_folder(folder, "test-lab/model")
    assert check_access("test-lab/model", token="hf_narrow") == "test-lab/model"


def test_a_hub_that_cannot_name_the_account_is_still_tried(hub, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"{hub.url}/without-accounts")
    assert check_access("tester/model") == "tester/model"
    assert "did not confirm the token" in caplog.text


def test_the_check_without_a_network(tmp_path):
    with LoopbackHub(tmp_path) as closed:
        pass
    with closed.connected(), pytest.raises(InputError, match="Cannot reach the Hub"):
        check_access("tester/model")


def test_the_check_in_offline_mode(hub, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        check_access("tester/model")


def test_a_failed_push_loses_nothing_and_can_be_repeated(hub, folder):
    hub.fail_commits = True
    with pytest.raises(InputError, match=r"(?s)failed.*is intact.*hf upload .* --exclude 'checkpoint-\*'"):
        push_folder(folder, "model", ignore=["checkpoint-*"])
    hub.fail_commits = False
    assert push_folder(folder, "model", ignore=["checkpoint-*"]) == f"{hub.url}/tester/model"
    assert hub.files("tester/model") == {"config.json": b"config.json", "model.safetensors": b"model.safetensors"}


def test_a_private_push_never_lands_in_a_public_repository(hub, folder):
    push_folder(folder, "secret", private=True)
    assert hub.repositories["model", "tester/secret"].private
    push_folder(folder, "open", ignore=["*.safetensors"])
    with pytest.raises(InputError, match="exists and is public"):
        push_folder(folder, "open", private=True)
    assert "model.safetensors" not in hub.files("tester/open")


def test_nothing_is_created_for_a_missing_folder_or_an_unloadable_name(hub, tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        push_folder(tmp_path / "absent", "model")
    with pytest.raises(InputError, match="cannot be loaded under the name"):
        publish_metric("f1.v2")
    assert not hub.repositories


def test_the_real_clients_load_what_was_published(hub, tmp_path):
    assert publish_metric("tree-f1") == f"{hub.url}/spaces/tester/tree-f1"
    space = hub.repositories["space", "tester/tree-f1"]
    assert (space.sdk, sorted(space.files)) == ("gradio", ["README.md", "app.py", "requirements.txt", "tree-f1.py"])
    assert b'evaluate.load("tester/tree-f1")' in space.files["README.md"]

    rows = [{"patent_id": "07654321", "labels": ["A01B", "G06F"]}]
    (tmp_path / "patents/data").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "patents/data/train.parquet")
    push_folder(tmp_path / "patents", "patents", "dataset")

    command = [sys.executable, "-c", LOAD_BY_ID]
    run = subprocess.run(command, env=hub.environment(), cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {"recall": 0.5, "rows": rows, "streamed": rows}
