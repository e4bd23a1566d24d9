"""Models stored by a release keep their scores in every later one.

Each zip in stored/ holds tiny models of one format, trained on the bundled example, with their own remote code and the
scores that they gave. Never rewrite a zip: a new format gets a new one.
"""

import json
import zipfile
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from transformers import pipeline

from thmm.configuration_thmm import FORMAT_VERSION
from thmm.loading import load_classifier


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with zipfile.ZipFile(Path(__file__).with_name("stored") / f"format-{request.param}.zip") as archive:
        archive.extractall(folder)
    return folder


def check(classifier, stored, name, tolerance):
    expected = json.loads((stored / "expected.json").read_text())
    patents, labels = expected["patents"], classifier.model.config.labels
    found = [{entry["label"]: entry["score"] for entry in result} for result in classifier(patents, threshold=0)]
    scores = torch.tensor([[result[label] for label in labels] for result in found])
    assert_close(scores, torch.tensor(expected[name]["scores"]), atol=tolerance, rtol=0)
    return [sorted(entry["label"] for entry in result) for result in classifier(patents)], expected[name]["labels"]


@pytest.mark.parametrize("name", ["default", "paper", "custom"])
def test_a_stored_model_gives_the_same_scores_and_labels(stored, name):
    found, expected = check(load_classifier(str(stored / name), device="cpu"), stored, name, 1e-3)
    assert found == expected


def test_a_stored_export_does_too_within_the_noise_of_int8(stored):
    check(load_classifier(str(stored / "export")), stored, "export", 0.05)


def test_its_own_remote_code_still_runs(stored):
    check(pipeline(model=str(stored / "default"), trust_remote_code=True, device="cpu"), stored, "default", 1e-3)
