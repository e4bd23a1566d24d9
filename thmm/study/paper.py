"""What Pujari et al. (2022) report on USPTO-70k, in %. None of it was measured here."""

from typing import Any

from ..reports.terminal import FIGURES

_ALL = "t+a+c+d+bs+fd"
# Macro precision, recall and F1, then micro.
_TABLE_4 = {
    "twistbytes-t+a": (39.8, 19.1, 24.2, 65.1, 53.4, 58.7),
    "twistbytes-t+a+c": (43.4, 20.6, 25.9, 66.9, 56.1, 61.0),
    "twistbytes-t+a+c+d": (43.4, 21.3, 26.5, 68.8, 59.3, 63.7),
    "twistbytes-t+a+c+d+bs": (45.4, 23.4, 28.8, 69.9, 60.8, 65.0),
    f"twistbytes-{_ALL}": (45.5, 23.6, 28.9, 69.9, 60.9, 65.1),
    "finetuned-t+a": (42.6, 36.7, 37.7, 66.6, 63.3, 64.9),
    "single-t": (35.6, 19.5, 23.6, 62.8, 49.0, 55.0),
    "single-a": (39.6, 30.0, 32.6, 66.1, 59.8, 62.8),
    "single-c": (41.1, 27.5, 31.0, 67.5, 58.0, 62.4),
    "single-d": (42.5, 25.1, 29.9, 66.9, 54.1, 59.8),
    "single-bs": (47.8, 32.3, 36.6, 70.4, 59.9, 64.7),
    "single-fd": (38.9, 20.1, 25.0, 65.7, 49.3, 56.3),
    "concat-t+a": (40.9, 30.7, 33.4, 67.6, 60.4, 63.8),
    "concat-t+a+c": (42.4, 30.6, 33.8, 69.4, 60.3, 64.5),
    "concat-t+a+c+d": (43.9, 31.0, 34.6, 68.7, 61.4, 64.8),
    "concat-t+a+c+d+bs": (45.8, 31.4, 35.5, 70.0, 62.1, 65.8),
    f"concat-{_ALL}": (46.6, 32.0, 36.1, 69.9, 62.3, 65.9),
    "sum-t+a": (40.9, 30.2, 32.6, 66.6, 60.1, 63.2),
    "sum-t+a+c": (42.0, 31.9, 34.6, 67.4, 62.3, 64.8),
    "sum-t+a+c+d": (43.9, 33.3, 35.8, 68.4, 63.5, 65.9),
    "sum-t+a+c+d+bs": (47.7, 34.6, 38.3, 70.4, 64.0, 67.1),
    f"sum-{_ALL}": (48.6, 35.0, 38.9, 70.2, 65.0, 67.5),
}
_GROUPS = ("1-10", "11-50", "51-100", "over 100")
# Macro precision, recall and F1 in each of those groups.
_TABLE_5 = {
    f"twistbytes-{_ALL}": ((1.8, 0.7, 0.9), (31.7, 11.7, 16.0), (63.6, 23.4, 32.0), (64.6, 40.8, 47.8)),
    "finetuned-t+a": ((11.1, 7.1, 7.5), (31.4, 25.9, 26.2), (45.9, 39.7, 40.9), (56.8, 48.5, 51.4)),
    f"sum-{_ALL}": ((13.1, 10.7, 10.8), (43.5, 27.1, 31.0), (57.4, 37.0, 43.2), (64.2, 46.3, 52.5)),
}
_LABELS = {
    "frequency": dict(zip(_GROUPS, (114, 238, 91, 187), strict=True)),
    "level": {"1": 9, "2": 128, "3": 630},
    "section": dict(zip("ABCDEFGHY", (100, 199, 103, 44, 38, 119, 93, 56, 15), strict=True)),
}
_MEAN_TOKENS = {
    "title": 11.72,
    "abstract": 132.63,
    "claims": 1295.09,
    "detail_desc": 9421.0,
    "brief_summary": 1882.99,
    "fig_desc": 387.19,
}


def paper_figures() -> dict[str, Any]:
    """With scores from 0 to 1, like the study's own."""
    return {
        "rows": {row: _named(values) for row, values in _TABLE_4.items()},
        "frequency": {row: dict(zip(_GROUPS, map(_named, groups), strict=True)) for row, groups in _TABLE_5.items()},
        "labels": _LABELS,
        "mean_tokens": _MEAN_TOKENS,
    }


def _named(values: tuple[float, ...]) -> dict[str, float]:
    return {name: round(value / 100, 3) for name, value in zip(FIGURES, values, strict=False)}
