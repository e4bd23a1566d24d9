"""Plain text and Markdown drafts."""

import pytest

from thmm.dataset_builder.reading import read_rows
from thmm.dataset_builder.records import FIELDS

SECTIONS = {
    "Abstract": "A hinge, with a damper.",
    "Background of the Invention": "Doors slam, and wake people.",
    "Brief Description of the Drawings": "FIG. 1 shows it.",
    "Detailed Description": "The damper holds oil.",
    "What is claimed is": "1. A hinge.\n2. The hinge of claim 1.",
}


def read(tmp_path, text, name="draft"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    (row,) = read_rows([tmp_path / name])
    return {field: row.record[field].removeprefix("II. ") for field in FIELDS if row.record[field]}


@pytest.mark.parametrize("title", ["# {}", "{}", "Title: {}", "**Title:** {}", "TITLE\n\n{}", "{}\n====="])
@pytest.mark.parametrize("heading", ["## {}\n\n", "{}\n", "{}: ", "**{}**\n", "II. {}\n", "{}\n---\n"])
def test_a_draft_is_split_on_its_headings(tmp_path, title, heading):
    sections = "".join(f"\n\n{heading.format(name)}{text}" for name, text in SECTIONS.items())
    assert read(tmp_path, title.format("Hinge for drawings cabinets") + sections) == {
        "title": "Hinge for drawings cabinets",
        "abstract": "A hinge, with a damper.",
        "claims": "1. A hinge.\n2. The hinge of claim 1.",
        "brief_summary": "Background of the Invention\nDoors slam, and wake people.",
        "fig_desc": "Brief Description of the Drawings\nFIG. 1 shows it.",
        "detail_desc": "Detailed Description\nThe damper holds oil.",
    }


@pytest.mark.parametrize(
    "text", ["A hinge that closes slowly.", "A hinge with a damper, which\ncloses a door, slowly."]
)
def test_text_without_headings_is_an_abstract(tmp_path, text):
    assert read(tmp_path, text, "idea.txt") == {"abstract": text}


def test_an_unknown_heading_ends_the_abstract_and_loses_nothing(tmp_path):
    fields = read(tmp_path, "# Hinge\n## Abstract\nIt closes.\n## How it works\nWith oil.\n")
    assert fields == {"title": "Hinge", "abstract": "It closes.", "detail_desc": "How it works\nWith oil."}


def test_a_table_inside_a_draft_is_part_of_its_text(tmp_path):
    fields = read(tmp_path, "# Hinge\n## Abstract\nIt closes.\n## Examples\n|Title|Description|\n|-|-|\n|a|b|\n")
    assert fields["title"] == "Hinge" and fields["detail_desc"].endswith("|a|b|")
