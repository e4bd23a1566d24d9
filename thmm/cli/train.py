"""`thmm train`, and `train.py`."""

from ..threads import use_all_cores
from ..training.run import train
from ..training.settings import parse_options


def main(argv: list[str]) -> None:
    options = parse_options(argv)
    use_all_cores()
    train(options)
