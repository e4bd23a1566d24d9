"""A Hugging Face-native patent classifier. The supported interface is listed in docs/interface.md."""

from pathlib import Path

__version__ = "0.1.0"

# In a wheel the model, the readers and the metric sit in this folder; in a checkout they sit one level up.
_here = Path(__file__).resolve().parent
if not (_here / "modeling_thmm.py").exists():
    __path__.append(str(_here.parent))
