import io
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import cached_assets_path

from thmm import titles
from thmm.dataset_builder.errors import InputError
from thmm.titles import TitleList, load_titles

REAL_LIST = Path(__file__).parents[2] / "shared/data/cpc/CPCTitleList202505.zip"
FILES = {
    "cpc-section-B_20240801.txt": "B\t\tMAKING AND MOVING\r\n",
    "cpc-section-A_20240801.txt": (
        "\ufeffA\t\tDAILY LIFE\r\nA01\t\tFARMS\r\nA01B\t\tDIGGING (sowing A01C)\r\n"
        'A01B1/00\t0\t"Hand" tools\r\nA01B1/02\t1\t{Spades}\r\n\r\n'
    ),
}
TITLES = [
    ("A", "DAILY LIFE"),
    ("A01", "FARMS"),
    ("A01B", "DIGGING"),
    ("A01B1/00", '"Hand" tools'),
    ("A01B1/02", "Spades"),
    ("B", "MAKING AND MOVING"),
]


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "titles.zip").write_bytes(content)
        return load_titles(str(tmp_path / "titles.zip"))

    return load


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that stands in for the CPC's site."""
    folder = tmp_path / "site"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(titles, "URL", f"http://127.0.0.1:{server.server_port}/CPCTitleList{{}}.zip")
        monkeypatch.setattr(titles, "cached_assets_path", partial(cached_assets_path, assets_dir=tmp_path / "cache"))
        yield folder
        server.shutdown()


@pytest.mark.parametrize(
    "files",
    [FILES, {f"list/{name}": text for name, text in FILES.items()}, {"inner.zip": zipped(FILES), "notes.txt": "-"}],
    ids=["flat", "in a folder", "in a zip"],
)
def test_a_zip_is_read_in_the_order_of_the_scheme(load, files):
    result = load(zipped(files))
    assert (result.version, list(result.titles.items())) == ("2024.08", TITLES)


def test_an_unpacked_folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())
    assert load_titles(str(tmp_path)) == TitleList("2024.08", dict(TITLES))


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("Rakes {or  forks}\xa0{, e.g. for hay}", "Rakes or forks, e.g. for hay"),
        ("Hoes {(picks B25D)}; Trowels (A01B1/06 {and A01B1/08} take precedence)", "Hoes; Trowels"),
        ("Pipes (of poly(vinyl) chloride (PVC) F16L9/12; (see also E03)) for drains", "Pipes for drains"),
        ("Scrapers (sharpening in general B24)", "Scrapers"),
        ("{(Co)polymers} of lead(II) salts (C10-C20)", "(Co)polymers of lead(II) salts (C10-C20)"),
        ("a) Unbalanced (brackets", "a) Unbalanced (brackets"),
    ],
)
def test_references_go_and_other_words_stay(load, raw, clean):
    assert load(zipped({"cpc-section-A_20240801.txt": f"A01B\t\t{raw}"})).titles == {"A01B": clean}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(FILES)[:100], "cannot be read as a CPC Title List"),
        (zipped({"scheme.xml": "<scheme/>"}), "holds no file named like"),
        (zipped({"cpc-section-A_20240801.txt": "\r\n"}), "holds no titles"),
        (zipped(FILES | {"cpc-section-A_20250101.txt": ""}), "mixes the versions 2024.08, 2025.01"),
        (zipped({"cpc-section-A_20240801.txt": "A\t\tLIFE\nA01,,FARMS"}), "A_20240801.txt, line 2.*'A01,,FARMS'"),
    ],
    ids=["cut short", "other files", "empty", "two versions", "commas"],
)
def test_a_wrong_file_is_explained(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_an_oversized_file_is_refused(load, monkeypatch):
    monkeypatch.setattr(titles, "MAX_FILE_BYTES", 30)
    with pytest.raises(InputError, match="is over"):
        load(zipped(FILES))


def test_a_version_is_downloaded_once(site, tmp_path):
    (site / "CPCTitleList202408.zip").write_bytes(zipped(FILES))
    first = load_titles("2024.08")
    (site / "CPCTitleList202408.zip").unlink()
    assert first == load_titles("202408") == TitleList("2024.08", dict(TITLES))
    assert len(list((tmp_path / "cache").rglob("*.zip"))) == 1


def test_an_error_page_is_not_cached(site):
    (site / "CPCTitleList202408.zip").write_text("<html>Down for maintenance</html>")
    with pytest.raises(InputError, match="is not a zip"):
        load_titles("2024.08")
    (site / "CPCTitleList202408.zip").write_bytes(zipped(FILES))
    assert load_titles("2024.08").titles == dict(TITLES)


@pytest.mark.parametrize(
    ("source", "message"),
    [("2024.09", "could not be fetched"), ("2024.13", "neither a file nor a version"), ("absent.zip", "neither")],
)
def test_an_unknown_source(site, source, message):
    with pytest.raises(InputError, match=message):
        load_titles(source)


@pytest.mark.skipif(not REAL_LIST.exists(), reason="needs the real CPC Title List")
def test_the_real_list():
    result = load_titles(str(REAL_LIST))
    assert (result.version, len(result.titles)) == ("2025.05", 260_993)
    assert result.titles["A01B1/02"] == "Spades; Shovels"
    assert all(title and "{" not in title for title in result.titles.values())
