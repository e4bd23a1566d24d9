"""The package as an install leaves it, away from the checkout."""

import json
import os
import shutil
import subprocess

import pytest
from tiny import EXAMPLE, ROOT, run_python

PIP = ("-m", "pip", "--quiet", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")
COMMANDS = """
import sys, thmm
from thmm.cli import main
site, encoder, data = sys.argv[1:]
assert thmm.__path__ == [site + "/thmm"], thmm.__path__
assert main(["train", "--encoder", encoder, "--output_dir", "model", "--heads", "flat", "--signals", "none"]) == 0
assert main(["classify", "--model", "model", data, "--output", "out.xlsx"]) == 0
assert main(["evaluate", "--model", "model", "--dataset", data]) == 0
"""


@pytest.mark.skipif(not (ROOT / ".git").exists() or not shutil.which("git"), reason="needs a git checkout")
def test_a_wheel_and_a_git_url_give_working_commands(tiny_encoder, tmp_path):
    def succeed(*arguments, **options):
        done = run_python(*arguments, cwd=tmp_path, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    succeed(*PIP, "wheel", *OFFLINE, "--wheel-dir", "dist", ROOT)
    succeed(*PIP, "install", *OFFLINE, "--no-compile", "--target", "wheel", *tmp_path.glob("dist/*.whl"))
    succeed(*PIP, "install", *OFFLINE, "--no-compile", "--target", "git", f"git+{ROOT.as_uri()}")
    data = shutil.copy(EXAMPLE / "test.jsonl", tmp_path)
    for site in (tmp_path / "wheel", tmp_path / "git"):
        assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"thmm", "bin"}
        assert {path.name for path in site.glob("thmm/*_thmm.py")} == {path.name for path in ROOT.glob("*_thmm.py")}
        environment = os.environ | {"PYTHONPATH": str(site)}
        converted = subprocess.check_output([site / "bin" / "thmm", "convert", data], cwd=tmp_path, env=environment)
        assert len(converted.splitlines()) == 24
    site = tmp_path / "wheel"
    printed = succeed("-c", COMMANDS, site, tiny_encoder, data, env=os.environ | {"PYTHONPATH": str(site)})
    assert json.loads(printed)["rows"] == 24
