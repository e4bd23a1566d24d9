"""Downloading, building and publishing USPTO-70k, from a loopback server with a zip in its documented layout."""

import hashlib
import io
import re
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets
import pytest
from loopback_hub import LoopbackHub

from thmm.cli import main
from thmm.dataset_builder import uspto70k
from thmm.dataset_builder.builder import Uspto70k
from thmm.dataset_builder.download import download
from thmm.dataset_builder.errors import InputError
from thmm.dataset_builder.splits import is_uspto70k, load_splits

README_NAMES = "patent_id,title,abstract,claims,brief-summary,fig-desc,detail-desc,labels"
CODE_NAMES = "patent_id,title,abstract,claims,brief-desc,fig-desc,description,labels"
SIZES = {"train": 3, "validation": 2, "test": 1}
RECORD = {
    "patent_id": "07654321",
    "title": "NA",
    "abstract": "",
    "claims": "1. A sign,\nlit.",
    "brief_summary": "Summary",
    "fig_desc": "Figures",
    "detail_desc": "Details",
    "labels": ["G09F", "Y10T"],
    "codes": [],
}


def archive(header=README_NAMES, title="NA"):
    row = f"07654321,{title},,\"1. A sign,\nlit.\",Summary,Figures,Details,\"['G09F', 'Y10T']\"\n"
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        for name, count in zip(("train", "dev", "test"), SIZES.values(), strict=True):
            file.writestr(f"bir_dataset_2022/{name}.csv", f"{header}\n{row * count}")
    return data.getvalue()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        content = self.server.content
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if self.server.ranges else None
        start, end = (int(asked[1]), int(asked[2] or len(content) - 1)) if asked else (0, len(content) - 1)
        body = content[start : end + 1]
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(body)))
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{end}/{len(content)}")
        self.end_headers()
        if self.command == "GET":
            self.server.starts.append(start)
            self.wfile.write(body[: self.server.cut_after])

    do_HEAD = do_GET


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.ranges, server.cut_after, server.starts = archive(), True, None, []
        monkeypatch.setattr(uspto70k, "URL", f"http://127.0.0.1:{server.server_port}/bir_dataset_2022.zip")
        monkeypatch.setattr(uspto70k, "MD5", hashlib.md5(server.content).hexdigest())
        monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *parts: tmp_path.joinpath("assets", *parts))
        monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_broken_download_resumes_and_is_then_kept(tmp_path, server):
    server.cut_after = 400
    for _ in range(2):
        assert download(uspto70k.URL, tmp_path / "file", uspto70k.MD5).read_bytes() == server.content
    assert server.starts == list(range(0, len(server.content), 400))


def test_a_server_without_ranges_starts_over(tmp_path, server):
    server.ranges = False
    (tmp_path / "file.part").write_bytes(server.content[:100])
    assert download(uspto70k.URL, tmp_path / "file").read_bytes() == server.content


def test_a_wrong_checksum_leaves_nothing(tmp_path, server, capsys):
    server.content = archive(title="Other")
    assert main(["dataset", "build", "--output", str(tmp_path / "out")]) == 2
    assert "checksum" in capsys.readouterr().err
    assert not [*tmp_path.rglob("*.zip"), *tmp_path.rglob("*.part"), *tmp_path.glob("*out*")]


def test_no_network_is_one_message(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="Check the network"):
        load_splits("uspto70k")


def test_a_build_opens_with_plain_load_dataset(tmp_path, monkeypatch):
    assert main(["dataset", "build", "--output", str(tmp_path / "out")]) == 0
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    loaded = datasets.load_dataset(str(tmp_path / "out"))
    assert {name: list(split) for name, split in loaded.items()} == {name: [RECORD] * n for name, n in SIZES.items()}
    card = (tmp_path / "out" / "README.md").read_text(encoding="utf-8")
    assert all(text in card for text in ("license: cc-by-4.0", "Pujari", "| patents | 3 | 2 | 1 |", "published zip"))
    assert {name: len(split) for name, split in load_splits(tmp_path / "out").items()} == SIZES


def test_a_build_replaces_only_an_untouched_build(tmp_path):
    command = ["dataset", "build", "--output", str(tmp_path / "out")]
    assert main(command) == main(command) == 0
    (tmp_path / "out" / "notes.txt").write_text("mine")
    assert main(command) == 2
    assert (tmp_path / "out" / "notes.txt").exists()


def test_the_card_claims_no_more_than_is_known(tmp_path):
    (tmp_path / "copy.zip").write_bytes(archive(title="Other"))
    (tmp_path / "own.csv").write_text("title,labels\nHinge,Doors\n")
    for name in ("copy.zip", "own.csv"):
        assert main(["dataset", "build", str(tmp_path / name), "--output", str(tmp_path / name[:-4])]) == 0
    assert "Unverified" in (tmp_path / "copy" / "README.md").read_text(encoding="utf-8")
    assert "cc-by" not in (tmp_path / "own" / "README.md").read_text(encoding="utf-8")


def test_only_a_true_copy_counts_as_uspto70k(tmp_path, server, monkeypatch):
    (tmp_path / "true.zip").write_bytes(server.content)
    (tmp_path / "other.zip").write_bytes(archive(title="Other"))
    zipfile.ZipFile(tmp_path / "true.zip").extractall(tmp_path)
    assert is_uspto70k("uspto70k") and is_uspto70k(tmp_path / "true.zip")
    assert not is_uspto70k(tmp_path / "other.zip") and not is_uspto70k(tmp_path / "bir_dataset_2022")
    monkeypatch.setattr(uspto70k, "SIZES", SIZES)
    assert is_uspto70k(tmp_path / "bir_dataset_2022")


def test_the_builder_downloads_or_streams(tmp_path):
    builder = Uspto70k(cache_dir=str(tmp_path / "cache"))
    assert list(builder.as_streaming_dataset()["validation"]) == [RECORD] * 2
    assert not (tmp_path / "assets").exists()
    builder.download_and_prepare()
    assert builder.as_dataset().num_rows == SIZES


def test_the_builder_follows_a_local_copy_in_either_spelling(tmp_path, server):
    for header, title in ((README_NAMES, "NA"), (CODE_NAMES, "Other")):
        (tmp_path / "copy.zip").write_bytes(archive(header, title))
        builder = Uspto70k(source=str(tmp_path / "copy.zip"), cache_dir=str(tmp_path / "cache"))
        builder.download_and_prepare()
        assert builder.as_dataset("test")[0] == RECORD | {"title": title}
    assert not server.starts


def test_a_pushed_build_loads_by_id(tmp_path, server):
    command = ["dataset", "build", "--output", str(tmp_path / "out"), "--push_to_hub", "--hub_dataset_id", "tester/p"]
    script = (
        "import datasets; from thmm.dataset_builder.splits import load_splits; "
        "print(datasets.load_dataset('tester/p').num_rows, load_splits('tester/p')['test'][0]['labels'])"
    )
    with LoopbackHub(tmp_path) as hub:
        with hub.connected(token=None):
            assert main(command) == 2 and not server.starts
        with hub.connected():
            assert main(command) == 0
        root = Path(__file__).parents[1]
        printed = subprocess.check_output([sys.executable, "-c", script], env=hub.environment(), cwd=root, text=True)
    assert printed.strip() == f"{SIZES} {RECORD['labels']}"
