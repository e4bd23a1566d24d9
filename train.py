"""Train a patent classifier, on a CPU, one GPU or many.

    accelerate launch train.py --output_dir OUT                      # the bundled example
    accelerate launch train.py --dataset uspto70k --output_dir OUT
    accelerate launch train.py --dataset uspto70k --output_dir OUT --preset paper

`python train.py --help` lists the options, and docs/training.md explains them.
"""

import sys

from thmm.cli import run
from thmm.cli.train import main

if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
