"""Evidence as lines of text, for a cell or a terminal."""

from . import Evidence

KINDS = ("fields", "passages", "neighbours")


def in_words(evidence: Evidence, kind: str) -> list[str]:
    items = evidence[kind]
    if kind == "fields":
        return [", ".join(f"{item['field']} {item['score']:.2f}" for item in items)]
    if kind == "passages":
        return [f'"{" ".join(item["text"].split())}" ({item["field"]}, {item["effect"]:+.2f})' for item in items]
    return [f"like {item['patent_id']} {item['title']} ({item['similarity']:.2f})" for item in items]
