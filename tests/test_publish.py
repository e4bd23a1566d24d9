import shutil

import pytest
import yaml
from loopback_hub import LoopbackHub
from results import free_port
from tiny import run_python

from thmm.cli import main

# Runs the Space's app.py, and asks it for a label where it would start to wait.
VISIT = """
import sys, gradio_client, thmm.app

def visit():
    client = gradio_client.Client("http://127.0.0.1:%s" % sys.argv[1], verbose=False, analytics_enabled=False)
    print(thmm.__file__, client.predict("A lock cylinder with a key", api_name="/classify")["labels"])
    client.close()

source = open("app.py").read()
assert source.count("threading.Event().wait()") == 1
exec(source.replace("threading.Event().wait()", "visit()"))
"""


@pytest.fixture
def hub(tmp_path):
    with LoopbackHub(tmp_path) as hub, hub.connected():
        yield hub


def publish(*arguments):
    return main(["publish", *map(str, arguments)])


def test_a_memory_is_published_only_with_consent_and_other_files_never(hub, tiny_model, tmp_path, capsys):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "portfolio.xlsx").write_text("confidential")
    assert publish("model", folder, "patents") == 2
    assert "--publish_memory" in capsys.readouterr().err and not hub.repositories

    assert publish("model", folder, "patents", "--publish_memory", "--private") == 0
    assert capsys.readouterr().out.strip().endswith("tester/patents")
    files = hub.files("tester/patents")
    assert files["model.safetensors"] == (folder / "model.safetensors").read_bytes() and "portfolio.xlsx" not in files
    assert hub.repositories["model", "tester/patents"].private


def test_a_model_without_memory_and_the_metric_need_no_consent(hub, tiny_paper_model):
    assert publish("model", tiny_paper_model, "tester/paper") == publish("metric", "tester/tree_f1") == 0
    assert "config.json" in hub.files("tester/paper") and "tree_f1.py" in hub.files("tester/tree_f1", "space")


def test_mistakes_create_nothing(hub, tiny_model, tmp_path, capsys):
    for arguments, message in [
        (["model", tmp_path / "missing", "tester/x"], "not a folder"),
        (["model", tmp_path, "tester/x"], "no finished thmm model"),
        (["app", "--model", tiny_model, "tester/x"], "is a local folder"),
        (["app", "--model", "tester/missing", "tester/x"], "not found on the Hub"),
    ]:
        assert publish(*arguments) == 2
        assert message in capsys.readouterr().err
    assert not hub.repositories


def test_the_space_runs_from_its_own_files(hub, tiny_model, tmp_path):
    pytest.importorskip("gradio")
    assert publish("model", tiny_model, "tester/patents", "--publish_memory") == 0
    assert publish("app", "--model", "tester/patents", "tester/page") == 0
    files, space = hub.files("tester/page", "space"), tmp_path / "space"
    card = yaml.safe_load(files["README.md"].split(b"---")[1])
    assert (card["sdk"], card["models"]) == ("gradio", ["tester/patents"])
    assert b"transformers" in files["requirements.txt"] and b"thmm" not in files["requirements.txt"]
    for name, content in files.items():
        (space / name).parent.mkdir(parents=True, exist_ok=True)
        (space / name).write_bytes(content)

    port = free_port()
    server = {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port), "PYTHONPATH": ""}
    result = run_python("-c", VISIT, port, cwd=space, env=hub.environment() | server)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(str(space)) and "E05B" in result.stdout
