"""One patent's labels as HTML. All text is escaped: titles and neighbours come from users too."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from ..classifying.lines import Line, needs_review
from ..configuration_thmm import THMMConfig
from ..explaining import Evidence

_EFFECT = "How far the label's log-odds fall without this text"


def tree_html(config: THMMConfig, line: Line) -> str:
    taxonomy = config.taxonomy
    entries = {taxonomy.index[entry["label"]]: entry for entry in line["labels"]}

    def family(parent: int) -> str:
        nodes = [node for node in entries if taxonomy.parents[node] == parent]
        return _list("tree", (_label(entries[node]) + family(node) for node in nodes))

    if not entries:
        return note("No label passes the threshold. Lower it to see the nearest ones.")
    if needs_review(config, line):
        return note(
            f"Needs review. {line.get('warning', 'The model is sure of no specific label.')}", "review"
        ) + family(-1)
    return family(-1)


def note(text: str, kind: str = "") -> str:
    return f'<p class="note {kind}">{escape(text)}</p>'


def _label(entry: Mapping[str, Any]) -> str:
    title, score = escape(entry["title"]), entry["score"]
    return (
        f'<div class="label"><b>{escape(entry["label"])}</b><span title="{title}">{title}</span>'
        f'<meter value="{score:.3f}"></meter><data>{score:.2f}</data></div>'
    ) + (_evidence(entry["evidence"]) if "evidence" in entry else "")


def _evidence(evidence: Evidence) -> str:
    parts = {
        "Each field alone": _list("fields", (f"{item['field']} {item['score']:.2f}" for item in evidence["fields"])),
        "Passages": _list("passages", (f"<q>{escape(p['text'])}</q> {_effect(p)}" for p in evidence["passages"])),
        "Training patents": _list("neighbours", map(_neighbour, evidence["neighbours"])),
    }
    rows = "".join(f"<dt>{name}</dt><dd>{html}</dd>" for name, html in parts.items() if html)
    return f'<dl class="evidence">{rows}</dl>'


def _effect(item: Mapping[str, Any]) -> str:
    return f'<small title="{_EFFECT}">{escape(item["field"])} {item["effect"]:+.2f}</small>'


def _neighbour(patent: Mapping[str, Any]) -> str:
    closeness = f'<small title="Cosine similarity">{patent["similarity"]:.2f}</small>'
    return f"<b>{escape(patent['patent_id'])}</b> {escape(patent['title'])} {closeness}"


def _list(kind: str, items: Iterable[str]) -> str:
    html = "".join(f"<li>{item}</li>" for item in items)
    return html and f'<ul class="{kind}">{html}</ul>'
