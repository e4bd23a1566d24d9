"""A report as a list of blocks, written as one self-contained HTML file or as Markdown."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from ..dataset_builder.atomic import atomic_file


@dataclass
class Heading:
    text: str


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the first columns; the rest hold numbers


@dataclass
class Plot:
    name: str  # of its file, beside the Markdown
    description: str
    png: bytes


Block = Heading | Table | Plot | str

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 66rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin-top: 2.4rem } p { max-width: 50rem; overflow-wrap: anywhere }
.table { overflow-x: auto; margin: 1rem 0 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #dde2e8; text-align: left; vertical-align: top }
th { border-bottom: 2px solid #1c2430; vertical-align: bottom } .number { text-align: right }
td.number { white-space: nowrap } tbody tr:hover { background: #f2f5f9 } img { max-width: 100%; display: block }
"""
_MARKUP = re.compile(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)")


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def write_html(path: Path, title: str, blocks: Sequence[Block]) -> None:
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    parts = ['<!doctype html><html lang="en">', f"<head>{head}<style>{_STYLE}</style></head>", "<body>"]
    write_text(path, "\n".join([*parts, f"<h1>{escape(title)}</h1>", *map(_html, blocks), "</body></html>"]))


def write_markdown(path: Path, title: str, blocks: Sequence[Block]) -> None:
    """Its plots become files in the same folder."""
    for block in blocks:
        if isinstance(block, Plot):
            with atomic_file(path.with_name(f"{block.name}.png")) as temporary:
                temporary.write_bytes(block.png)
    write_text(path, "\n\n".join([f"# {_plain(title)}", *map(_markdown, blocks)]))


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def _html(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h2>{escape(block.text)}</h2>"
    if isinstance(block, Plot):
        source = f"data:image/png;base64,{base64.b64encode(block.png).decode()}"
        return f'<img alt="{escape(block.description)}" src="{source}">'
    if isinstance(block, Table):
        body = "\n".join(_html_row("td", row, block.text_columns) for row in block.rows)
        head = _html_row("th", block.header, block.text_columns)
        return f'<div class="table"><table><thead>{head}</thead><tbody>\n{body}\n</tbody></table></div>'
    return f"<p>{escape(block)}</p>"


def _html_row(tag: str, cells: Sequence[str], text_columns: int) -> str:
    kinds = ["text" if column < text_columns else "number" for column in range(len(cells))]
    parts = (f'<{tag} class="{kind}">{escape(cell)}</{tag}>' for kind, cell in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(parts)}</tr>"


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {_plain(block.text)}"
    if isinstance(block, Plot):
        return f"![{_plain(block.description)}]({block.name}.png)"
    if isinstance(block, Table):
        rule = ["---" if column < block.text_columns else "--:" for column in range(len(block.header))]
        return "\n".join(f"| {' | '.join(map(_plain, row))} |" for row in (block.header, rule, *block.rows))
    return _plain(block)


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
