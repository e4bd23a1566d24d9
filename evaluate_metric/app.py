"""The page of the metric's Space: labels in, scores out."""

from pathlib import Path

import evaluate
import gradio as gr

# On the Hub the script has the name of the Space, whatever that is.
SCRIPT = next(path for path in Path(__file__).parent.glob("*.py") if path.name not in ("app.py", "__init__.py"))


def score(predictions: str, references: str) -> dict[str, float]:
    try:
        return evaluate.load(str(SCRIPT)).compute(predictions=_rows(predictions), references=_rows(references))
    except ValueError as error:
        raise gr.Error(str(error)) from error


def _rows(text: str) -> list[list[str]]:
    return [[code for code in line.split(",") if code.strip()] for line in text.splitlines()]


page = gr.Interface(
    score,
    inputs=[
        gr.Textbox("A01B\nH04L, G06F", label="Predictions", lines=4),
        gr.Textbox("A01B, G06F\nH04W", label="References", lines=4),
    ],
    outputs=gr.JSON(label="Scores"),
    title="Hierarchical F1",
    description="One document a line, with its CPC or IPC codes separated by commas.",
    flagging_mode="never",
    analytics_enabled=False,
)

if __name__ == "__main__":
    page.launch()
