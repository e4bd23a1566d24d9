import os
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from results import classify, parse_lines, read_sheet
from tiny import EXAMPLE, ROOT, example

from thmm.app import serving
from thmm.app.tree import tree_html
from thmm.dataset_builder.errors import InputError
from thmm.loading import load_config

gradio_client = pytest.importorskip("gradio_client")

MARKUP = '<img src=x onerror="window.ran=1"> ${window.ran=1} {{lock}}'


@pytest.fixture(scope="module")
def address(tiny_model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_SERVER_NAME", "127.0.0.2")  # must not be obeyed
        patch.setenv("GRADIO_ANALYTICS_ENABLED", "True")
        patch.setenv("GRADIO_TEMP_DIR", "")
        with serving(str(tiny_model)) as address:
            uploads = Path(os.environ["GRADIO_TEMP_DIR"])
            yield address
        assert not uploads.exists()


@pytest.fixture(scope="module")
def client(address, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    client = gradio_client.Client(address, verbose=False, analytics_enabled=False, download_files=downloads)
    yield client
    client.close()


def test_it_listens_on_loopback_with_analytics_off_and_two_endpoints(address, client):
    port = urlsplit(address).port
    sockets = [c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert [place.ip for place in sockets if place.port == port] == ["127.0.0.1"]
    assert client.config["analytics_enabled"] is False
    assert set(client.view_api(return_format="dict")["named_endpoints"]) == {"/classify", "/workbook"}


def test_the_api_gives_what_the_command_line_does(client, tiny_model, capsys):
    assert classify(tiny_model, EXAMPLE / "patent.md", "--threshold", 0.01, "--explain") == 0
    (line,) = parse_lines(capsys.readouterr().out)
    answer = client.predict((EXAMPLE / "patent.md").read_text(), threshold=0.01, explain=True, api_name="/classify")
    assert answer["labels"] == line["labels"]
    answer = client.predict(example("test")[0], api_name="/classify")
    assert answer["patent_id"] == "SYN-0121" and "E05B" in [entry["label"] for entry in answer["labels"]]


def test_the_api_makes_a_workbook(client, tmp_path):
    (tmp_path / "export.csv").write_text("Nr;Bezeichnung\n1;A lock with a key\n2;\n")
    files = [gradio_client.handle_file(tmp_path / "export.csv")]
    workbook, report = client.predict(files, threshold=0.01, columns="title=Bezeichnung", api_name="/workbook")
    first, second = read_sheet(workbook)
    assert "E05B" in first["thmm_labels"] and second["thmm_error"].startswith("export.csv, ")
    assert report.startswith("Classified 1 of 2 records")
    with pytest.raises(Exception, match=r"^export\.csv has no column of text"):
        client.predict(files, api_name="/workbook")


@pytest.mark.parametrize(
    ("patent", "threshold", "message"),
    [(" ", None, "Paste a patent"), ({"name": "x"}, None, "one of the keys"), ("A lock", 7, "a score from 0 to 1")],
)
def test_the_api_says_what_is_wrong(client, patent, threshold, message):
    with pytest.raises(Exception, match=message):
        client.predict(patent, threshold, api_name="/classify")


def test_a_busy_port_is_named_before_the_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port} is not free"), serving("no model", port):
            pass


def test_titles_and_neighbours_stay_text(tiny_model):
    evidence = {"fields": [], "passages": [], "neighbours": [{"patent_id": MARKUP, "title": MARKUP, "similarity": 1}]}
    line = {"labels": [{"label": "H", "score": 0.1, "title": MARKUP, "evidence": evidence}], "warning": MARKUP}
    html = tree_html(load_config(str(tiny_model)), line)
    assert "<img" not in html and html.count("&lt;img") == 5


def test_the_page_in_a_browser(address, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no Chromium on PATH")
    expect, outside = playwright.expect, []
    expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page()
        page.route(lambda url: not url.startswith(address), lambda r: (outside.append(r.request.url), r.abort()))
        page.goto(address, timeout=120_000)
        labels, text = page.locator("#labels"), page.get_by_role("textbox", name="Patent")

        text.fill(f"A lock cylinder {MARKUP} has a key and a plug")
        page.get_by_role("button", name="Classify").click()
        expect(labels.locator(".tree .tree .tree")).to_contain_text("E05B")
        expect(labels.locator("q").first).to_contain_text(MARKUP)
        assert page.evaluate("window.ran") is None

        page.get_by_role("button", name="Example").click()
        expect(labels).to_contain_text("H01M")

        def open_file(path):
            with page.expect_file_chooser() as chooser:
                page.get_by_role("button", name="Open a file").click()
            chooser.value.set_files(path)

        open_file(EXAMPLE / "test.jsonl")
        expect(page.get_by_text("test.jsonl holds several patents")).to_be_visible()
        expect(labels.locator(".label")).to_have_count(0)
        open_file(ROOT / "tests" / "fixtures" / "grant.xml")
        expect(labels.locator(".label").first).to_be_visible()
        assert "## Claims" in text.input_value()

        page.get_by_role("slider").press("End")  # no score reaches 1
        expect(page.get_by_role("checkbox", name="own thresholds")).not_to_be_checked()
        expect(labels).to_contain_text("No label passes")

        page.get_by_role("tab", name="Many patents").click()
        page.locator("#files input[type=file]").set_input_files(EXAMPLE / "test.jsonl")
        expect(page.locator("#files a")).to_be_visible()
        page.get_by_role("button", name="Make the workbook").click()
        with page.expect_download(timeout=60_000) as download:
            page.locator("#workbook a").click(timeout=60_000)
        download.value.save_as(tmp_path / "out.xlsx")
    assert len(read_sheet(tmp_path / "out.xlsx")) == 24
    assert outside == []
