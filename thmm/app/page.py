"""The layout, its events, and the two endpoints of the HTTP API."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from ..classifying.lines import Labeller, Options, trained_on
from ..dataset_builder.columns import parse_columns
from ..dataset_builder.errors import InputError
from ..dataset_builder.records import Row
from . import service
from .tree import note, tree_html

_EXAMPLE = Path(__file__).parents[1] / "example" / "patent.md"
_LINE_WRAP = re.compile(r"(?<=\S)\n *(?=[A-Za-z])")
_HOUR = 3600
# The model takes one request at a time, whichever event brings it.
_SHARED: dict[str, Any] = {"concurrency_id": "model"}
_PAGE_ONLY: dict[str, Any] = _SHARED | {"api_visibility": "private"}


def build_page(labeller: Labeller, name: str) -> gr.Blocks:
    config = labeller.config
    about = f"Model {name}: {len(config.labels):,} labels, from {trained_on(config)}"
    with gr.Blocks(title="thmm", analytics_enabled=False, delete_cache=(_HOUR, 24 * _HOUR)) as page:
        gr.HTML(f"<h1>Patent classifier</h1><span>{escape(about)}</span>", elem_id="about", padding=False)
        with gr.Tab("One patent"):
            _one_patent(labeller)
        with gr.Tab("Many patents"):
            _many_patents(labeller)
        _api(labeller)
    return page


def _one_patent(labeller: Labeller) -> None:
    shown = gr.State()  # the row whose labels are on the page
    with gr.Row():
        with gr.Column(scale=2):
            hint = "An abstract, or a whole draft with headings such as Abstract, Claims and Description"
            text = gr.Textbox(label="Patent", placeholder=hint, lines=18, max_lines=18, autoscroll=False)
            with gr.Row():
                go = gr.Button("Classify", variant="primary", min_width=100)
                upload = gr.UploadButton("Open a file", min_width=100)
                example = gr.Button("Example", min_width=100)
            own_rule, threshold = _threshold()
        with gr.Column(scale=3):
            labels = gr.HTML(note("The labels appear here, with their evidence."), elem_id="labels")

    def show(row: Row | None, own_rule: bool, threshold: float) -> Any:
        if row is None:
            return gr.skip()
        with _told_to_the_user():
            line = service.classify_patent(labeller, row, Options(None if own_rule else threshold, explain=True))
        return tree_html(labeller.config, line)

    def paste(text: str) -> Row:
        with _told_to_the_user():
            return service.given_patent(text)

    def open_file(path: str) -> tuple[Row, str]:
        with _told_to_the_user():
            row = service.uploaded_patent(path)
        return row, service.as_draft(row.record)

    def open_example() -> tuple[Row, str]:
        text = _LINE_WRAP.sub(" ", _EXAMPLE.read_text(encoding="utf-8"))
        return service.given_patent(text), text

    for read in (
        go.click(paste, text, shown, **_PAGE_ONLY),
        upload.upload(open_file, upload, [shown, text], **_PAGE_ONLY),
        example.click(open_example, None, [shown, text], **_PAGE_ONLY),
    ):
        read.success(show, [shown, own_rule, threshold], labels, **_PAGE_ONLY)
        read.failure(lambda: (None, ""), None, [shown, labels], **_PAGE_ONLY)  # no labels beside another patent's text
    moves = [own_rule.change, threshold.change]
    gr.on(moves, show, [shown, own_rule, threshold], labels, trigger_mode="always_last", **_PAGE_ONLY)


def _many_patents(labeller: Labeller) -> None:
    with gr.Row():
        with gr.Column(scale=2):
            files = gr.File(label="Exports, spreadsheets, XML or zip", file_count="multiple", elem_id="files")
            hint = "Only for headers that are not recognised. One a line, as in title=Bezeichnung"
            columns = gr.Textbox(label="Columns", info=hint, lines=2)
            explain = gr.Checkbox(label="Add evidence (slower)")
            own_rule, threshold = _threshold()
            go = gr.Button("Make the workbook", variant="primary")
        with gr.Column(scale=3):
            workbook = gr.File(label="Workbook", interactive=False, elem_id="workbook")
            report = gr.Textbox(label="Report", interactive=False, lines=3)

    def make(
        files: list[str] | None,
        columns: str,
        explain: bool,
        own_rule: bool,
        threshold: float,
        progress: gr.Progress = gr.Progress(),  # noqa: B008 (this is how Gradio is asked for it)
    ) -> Iterator[tuple[str, str]]:
        yield from _workbook(
            labeller, files, columns, Options(None if own_rule else threshold, explain=explain), progress
        )

    go.click(make, [files, columns, explain, own_rule, threshold], [workbook, report], **_PAGE_ONLY)


def _threshold() -> tuple[gr.Checkbox, gr.Slider]:
    with gr.Group():
        own_rule = gr.Checkbox(True, label="Use the model's own thresholds")
        threshold = gr.Slider(0.01, 1, 0.5, step=0.01, label="Or one threshold for all labels", buttons=[])
    threshold.change(None, None, own_rule, js="() => false", api_visibility="private")
    return own_rule, threshold


def _api(labeller: Labeller) -> None:
    def classify(patent: str | dict, threshold: float | str | None = None, explain: bool = False) -> dict:
        """The labels of one patent, given as text or as an object of fields."""
        with _told_to_the_user():
            return service.classify_patent(labeller, service.given_patent(patent), Options(threshold, explain=explain))

    def workbook(
        files: list[str], threshold: str | None = None, explain: bool = False, columns: str = ""
    ) -> Iterator[tuple[str, str]]:
        """A workbook of the patents in the files, and a report of how many were classified."""
        yield from _workbook(labeller, files, columns, Options(None if threshold == "" else threshold, explain=explain))

    gr.api(classify, api_name="classify", **_SHARED)
    with gr.Group(visible=False):  # uploads and downloads go through components
        inputs = [gr.File(file_count="multiple"), gr.Textbox(), gr.Checkbox(), gr.Textbox("")]
        gr.Button().click(
            workbook, inputs, [gr.File(label="workbook"), gr.Textbox(label="report")], api_name="workbook", **_SHARED
        )


def _workbook(
    labeller: Labeller, files: list[str] | None, columns: str, options: Options, progress: gr.Progress | None = None
) -> Iterator[tuple[str, str]]:
    """A generator, so that the file is removed once Gradio has taken its copy."""

    def on_progress(done: int) -> None:
        if progress is not None:
            progress((done, None), unit="patents")

    with _told_to_the_user(), tempfile.TemporaryDirectory() as folder:
        if not files:
            raise InputError("Upload a file of patents first.")
        output = Path(folder, f"{Path(files[0]).stem[:60]}-classified.xlsx")
        headers = parse_columns(filter(str.strip, (columns or "").splitlines()))
        yield str(output), service.write_workbook(labeller, files, headers, options, output, on_progress)


@contextmanager
def _told_to_the_user() -> Iterator[None]:
    try:
        yield
    except InputError as error:  # Gradio shows a message as HTML
        raise gr.Error(escape(str(error), quote=False), duration=None, print_exception=False) from error
