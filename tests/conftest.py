import os
import tempfile

# Before the libraries are imported: the tests keep their caches to themselves, and reach no hub.
os.environ["HF_HOME"] = os.environ.setdefault("THMM_TEST_HOME", tempfile.mkdtemp(prefix="thmm-tests-"))
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
for name in ("HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_ASSETS_CACHE", "HF_MODULES_CACHE", "HF_TOKEN"):
    os.environ.pop(name, None)

import pytest  # noqa: E402


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a two-layer random BERT whose vocabulary is the bundled example's."""
    from tiny import save_encoder

    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tiny_model(tiny_encoder, tmp_path_factory):
    """The folder of a default model, trained on the bundled example. Do not change it."""
    from tiny import train_tiny

    return train_tiny(tiny_encoder, tmp_path_factory.mktemp("default") / "model")


@pytest.fixture(scope="session")
def tiny_paper_model(tiny_encoder, tmp_path_factory):
    """The same with the paper's heads."""
    from tiny import PAPER, train_tiny

    return train_tiny(tiny_encoder, tmp_path_factory.mktemp("paper") / "model", **PAPER, num_train_epochs=20)
