"""Runs `thmm classify` in this process, and reads what it wrote."""

import json
import socket

import openpyxl

from thmm.cli import main

ADDED = ["thmm_labels", "thmm_titles", "thmm_scores", "thmm_needs_review", "thmm_error"]


def classify(model, *arguments):
    return main(["classify", "--model", str(model), *map(str, arguments)])


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_sheet(path, sheet="Patents"):
    header, *rows = openpyxl.load_workbook(path)[sheet].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
