"""A study's report, in the order and with the numbers of the paper's tables and figures."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import plots
from .document import Block, Heading, Plot, Table, percent, write_html, write_markdown, write_text
from .terminal import FIGURES, HEADINGS

Summary = Mapping[str, Any]


def write_study_report(summary: Summary, folder: Path) -> Path:
    """Write report.json, report.md with its plots, and report.html, whose path is returned."""
    write_text(folder / "report.json", json.dumps(summary, indent=2))
    sections = (_setting, _systems, _claims, _frequency_groups, _single_fields, _corpus, _token_lengths)
    title, blocks = f"The study on {summary['dataset']}", [block for part in sections for block in part(summary)]
    write_markdown(folder / "report.md", title, blocks)
    write_html(folder / "report.html", title, blocks)
    return folder / "report.html"


def _setting(summary: Summary) -> Iterator[Block]:
    sizes = ", ".join(f"{count:,} {split}" for split, count in summary["patents"].items())
    yield (
        "The experiments of Pujari et al., Evaluating Neural Multi-Field Document Representations for Patent "
        f"Classification (BIR 2022), run with thmm {summary['thmm_version']}. Patents: {sizes}. Scores are in % on "
        f"the test split, over {summary['labels']:,} labels: {summary['label_set']}. "
        + (
            "Columns headed 'paper' are quoted from the paper."
            if summary["paper"]
            else "This is not the paper's USPTO-70k task, so the paper's figures are not shown and do not compare."
        )
    )
    stage = "after the first stage has fine-tuned it" if summary["first_stage"] else "as it is, with no first stage"
    options = " ".join(f"--{name} {_flag_value(value)}" for name, value in summary["options"].items())
    yield (
        f"The frozen rows use {summary['encoder']} {stage}. Options: {options}. "
        f"Seeds: {', '.join(map(str, summary['seeds']))}."
    )
    if summary["fields_left_out"]:
        yield (
            f"The corpus lacks these fields, or --fields leaves them out: {', '.join(summary['fields_left_out'])}. "
            f"The cumulative rows pass over them, and these rows are left out: {', '.join(summary['rows_left_out'])}."
        )
    if len(summary["label_groups"]["level"]) == 1:
        yield "The labels have one level, so there is no parent link to take away, and that ablation is left out."


def _flag_value(value: Any) -> str:
    return " ".join(value) if isinstance(value, list) else str(value).lower() if isinstance(value, bool) else str(value)


def _systems(summary: Summary) -> Iterator[Block]:
    yield Heading("Table 4: the systems")
    yield (
        f"{', '.join(f'{letter} is {field}' for field, letter in summary['fields'].items())}. e(·) is a frozen "
        "embedding and e_f(·) a fine-tuned one; ⊕ sums and ; concatenates. "
        "Over several seeds a score is the mean, ± the standard deviation."
    )
    paper, lines = summary["paper"], []
    for row in summary["rows"]:
        scores = [row["status"], *[""] * (len(FIGURES) - 1)]
        if row["figures"]:
            spread = {name: f" ± {percent(value)}" for name, value in row["deviation"].items()}
            scores = [percent(row["figures"][name]) + spread.get(name, "") for name in FIGURES]
        lines.append([row["title"], str(len(row["runs"])), *scores])
        if paper:
            theirs = paper["rows"].get(row["name"])
            lines[-1] += [_triple(theirs, "macro"), _triple(theirs, "micro")]
    yield Table(["system", "runs", *HEADINGS, *(["paper macro P / R / F1", "paper micro"] if paper else [])], lines)
    for row in summary["rows"]:
        yield from (f"{row['name']} failed. {error}" for error in row["errors"])


def _triple(figures: Mapping[str, float] | None, mean: str) -> str:
    return " / ".join(percent(figures[name]) for name in FIGURES if name.startswith(mean)) if figures else ""


def _claims(summary: Summary) -> Iterator[Block]:
    yield Heading("The paper's claims")
    yield (
        "Each comparison is a difference in points, with a 95% paired bootstrap interval over the test patents. Seeds "
        "are averaged within a resample, so an interval does not cover their spread. A claim held if all its "
        "comparisons were made and their macro-F1 intervals lie above 0. It is contradicted if one lies below."
    )
    lines, made = [], {}
    for claim in summary["claims"]:
        for i, comparison in enumerate(claim["comparisons"] or [None]):
            cells = ["", "", ""]
            if comparison:
                labels = "" if comparison["labels"] == "all" else f", frequency {comparison['labels']}"
                name = f"{comparison['row']} − {comparison['against']}{labels}"
                cells, made[name] = [name, *(_interval(comparison[f1]) for f1 in ("macro_f1", "micro_f1"))], comparison
            lines.append([*(("", "") if i else (claim["claim"], claim["verdict"])), *cells])
    yield Table(["claim", "verdict", "comparison", "macro F1", "micro F1"], lines, text_columns=3)
    if made:
        panels = {
            f"difference in {mean}-F1 (points)": [comparison[f"{mean}_f1"] for comparison in made.values()]
            for mean in ("macro", "micro")
        }
        yield Plot("claims", "The differences of the table, with their intervals", plots.intervals(list(made), panels))


def _interval(value: Mapping[str, float]) -> str:
    return f"{100 * value['difference']:+.1f} ({100 * value['low']:+.1f} to {100 * value['high']:+.1f})"


def _frequency_groups(summary: Summary) -> Iterator[Block]:
    yield Heading("Table 5: by training frequency")
    if not summary["label_groups"]["frequency"]:
        yield "The frequency groups are groups of subclasses, and this corpus has none."
        return
    most, paper, lines = len(summary["fields"]), summary["paper"], []
    for row in summary["rows"]:
        if row["figures"] and (len(row["fields"]) == most or row["kind"] == "finetuned"):
            for i, (group, figures) in enumerate(row["figures"]["groups"]["frequency"].items()):
                lines.append(["" if i else row["title"], group, *(percent(figures[name]) for name in FIGURES[:3])])
                if paper:
                    lines[-1].append(_triple(paper["frequency"].get(row["name"], {}).get(group), "macro"))
    header = ["system", "training patents", *HEADINGS[:3], *(["paper P / R / F1"] if paper else [])]
    yield Table(header, lines, text_columns=2) if lines else "No row that reads all fields has finished."


def _single_fields(summary: Summary) -> Iterator[Block]:
    yield Heading("Figure 3: each field alone")
    rows = [row for row in summary["rows"] if row["kind"] == "single" and row["figures"]]
    if not rows:
        yield "No row that reads a single field has finished."
        return
    panels = {
        kind: {
            row["fields"][0]: {group: figures["macro_f1"] for group, figures in row["figures"]["groups"][kind].items()}
            for row in rows
        }
        for kind in ("level", "frequency", "section")
        if summary["label_groups"][kind]
    }
    description = "Each field's macro-F1 by level, frequency group and section"
    yield Plot("fields", description, plots.grouped_bars(panels, "macro-F1 (%)"))
    lines = [
        [f"{kind} {group}", *(percent(values[group]) for values in series.values())]
        for kind, series in panels.items()
        for group in summary["label_groups"][kind]
    ]
    yield Table(["macro F1", *panels["level"]], lines)


def _corpus(summary: Summary) -> Iterator[Block]:
    yield Heading("In place of Table 2: patents that lack a field")
    sizes, paper = summary["patents"], summary["paper"]
    lines = [
        [field, *(f"{missing[split]:,} ({missing[split] / size:.1%})" for split, size in sizes.items())]
        for field, missing in summary["missing_fields"].items()
    ]
    yield Table(["field", *sizes], lines)

    yield Heading("Table 3: the groups of labels")
    lines = [
        [f"{kind} {group}", f"{size['labels']:,}", f"{size['patents']:,}"]
        + ([str(paper["labels"][kind].get(group, ""))] if paper else [])
        for kind, groups in summary["label_groups"].items()
        for group, size in groups.items()
    ]
    yield Table(["group", "labels", "training patents", *(["paper labels"] if paper else [])], lines)


def _token_lengths(summary: Summary) -> Iterator[Block]:
    yield Heading("Figure 2: the fields' lengths")
    lengths, paper = summary["token_lengths"], summary["paper"]
    if not lengths:
        yield "The encoder's tokenizer could not be loaded."
        return
    yield (
        "In the encoder's tokens, before any cut, in an evenly spaced sample of the training patents. Empty fields "
        "are not counted, and the last bar takes all that are longer."
    )
    yield Plot("lengths", "A histogram of each field's length in tokens", plots.histograms(lengths))
    columns = ("patents", "mean", "median", "longest")
    lines = [
        [field, *(f"{counted[name]:,.0f}" for name in columns)]
        + ([f"{paper['mean_tokens'][field]:,.0f}"] if paper else [])
        for field, counted in lengths.items()
    ]
    yield Table(["field", *columns, *(["paper mean"] if paper else [])], lines)
