"""Publishes the page as a Space. The Space carries this package's source, since no index has it."""

import importlib.metadata
import os
import shutil
import tempfile
import tomllib
from pathlib import Path

from huggingface_hub import HfApi
from huggingface_hub.errors import HFValidationError, HTTPError

from . import dataset_builder, evaluate_metric
from .dataset_builder.errors import InputError, require
from .hub import check_access, upload

_CARD = """\
---
title: Patent classifier
sdk: gradio
sdk_version: {gradio}
app_file: app.py
python_version: "3.11"
license: apache-2.0
models:
  - {model}
short_description: Classify a patent or an export, with evidence
---

The page of thmm, serving the model `{model}`. What you paste or upload goes to this Space's server.
"""
_APP = """\
import os
import threading

from thmm.app import serving

with serving({model!r}, host=os.environ.get("GRADIO_SERVER_NAME", "0.0.0.0")):
    threading.Event().wait()
"""
_SOURCE_SUFFIXES = (".py", ".css", ".md", ".txt")


def publish_app(model: str, repo_id: str, private: bool | None = None) -> str:
    """Return the Space's URL."""
    gradio = require("gradio", "app")
    repo_id = check_access(repo_id, "space")
    requirements = _requirements() + (["onnxruntime"] if "encoder.onnx" in _published_files(model) else [])
    with tempfile.TemporaryDirectory() as scratch:
        space = Path(scratch)
        _copy_package(space / "thmm")
        (space / "README.md").write_text(_CARD.format(model=model, gradio=gradio.__version__), encoding="utf-8")
        (space / "app.py").write_text(_APP.format(model=model), encoding="utf-8")
        (space / "requirements.txt").write_text("\n".join(requirements) + "\n", encoding="utf-8")
        return upload(space, repo_id, "space", private)


def _published_files(model: str) -> list[str]:
    remedy = "A Space loads its model from the Hub: run `thmm publish model FOLDER REPO`, and give --model that id."
    try:
        files = HfApi().list_repo_files(model)
    except (HFValidationError, HTTPError) as error:
        cause = "is a local folder" if os.path.isdir(model) else "was not found on the Hub"
        raise InputError(f"The model {model} {cause}. {remedy}") from error
    if "modeling_thmm.py" not in files:
        raise InputError(f"{model} is not a thmm model. {remedy}")
    return files


def _copy_package(target: Path) -> None:
    """Lay the source out as the wheel does, whether this is a wheel or a checkout."""
    readers, metric = Path(dataset_builder.__file__).parent, Path(evaluate_metric.__file__).parent
    copies = {file: target / file.name for file in readers.parent.glob("*_thmm.py")}
    for source, place in ((Path(__file__).parent, ""), (readers, readers.name), (metric, metric.name)):
        copies |= {file: target / place / file.relative_to(source) for file in source.rglob("*")}
    for file, copy in copies.items():
        if file.suffix in _SOURCE_SUFFIXES:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _requirements() -> list[str]:
    """The package's own, without its extras. The Space brings Gradio."""
    project = Path(__file__).parents[1] / "pyproject.toml"
    if project.with_name("modeling_thmm.py").exists():
        return tomllib.loads(project.read_text(encoding="utf-8"))["project"]["dependencies"]
    return [line for line in importlib.metadata.requires("thmm") or () if "extra ==" not in line]
