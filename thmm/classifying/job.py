"""`thmm classify` from end to end."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path

from tqdm.auto import tqdm
from transformers.utils import cached_file

from .. import __version__
from ..dataset_builder.records import Row
from ..loading import load_classifier, load_config
from ..pipeline_thmm import BATCH_SIZE
from ..publishing import model_files
from ..threads import use_all_cores
from .inputs import in_batches
from .journal import Journal, journal_for
from .lines import Labeller, Options
from .sheet import Result, write_results
from .tally import Tally
from .team import Team, assembled, device
from .terminal import print_lines

logger = logging.getLogger(__name__)

_GPU_BATCH_SIZE = 8 * BATCH_SIZE  # the pipeline tokenises one part while the GPU encodes another


def run_job(model: str, rows: Iterable[Row] | None, output: str | None, options: Options) -> None:
    """`rows` is None on every process but the first."""
    config = load_config(model)
    options.check(config)
    use_all_cores()
    classifier = load_classifier(model, device=device())
    with assembled(partial(Labeller(classifier), options=options)) as team:
        if rows is None:
            return team.follow()
        if team.size > 1:
            logger.info("Classifying on %s processes.", team.size)
        tally = Tally(config)
        batches = in_batches(rows, BATCH_SIZE if classifier.device.type == "cpu" else _GPU_BATCH_SIZE)
        with journal_for(output, _identity(model, options)) if output else nullcontext() as journal:
            results = _with_progress(tally.counted(_results(batches, team, journal)), shown=bool(output))
            if output:
                write_results(output, config, results, options.explain)
            else:
                print_lines(config, (line for _, line in results))
    for warning in tally.warnings():
        logger.warning(warning)
    logger.info("%s%s", tally, f" Wrote {output}" if output else "")


def _results(batches: Iterator[list[Row]], team: Team, journal: Journal | None) -> Iterator[Result]:
    """The batches are the same however many processes there are, so the scores are too."""
    if journal:
        replayed = 0
        for batch in batches:
            if (lines := journal.replay(batch)) is None:
                batches = chain([batch], batches)
                break
            replayed += len(batch)
            yield from zip(batch, lines, strict=True)
        if replayed:
            logger.info("Resumed after %s records that an earlier run had classified.", f"{replayed:,}")
    while turn := list(islice(batches, team.size)):
        for batch, lines in zip(turn, team.classify(turn), strict=True):
            if journal:
                journal.add(batch, lines)
            yield from zip(batch, lines, strict=True)


def _with_progress(results: Iterator[Result], shown: bool) -> Iterable[Result]:
    """A bar would get between the rows of a table on the same terminal."""
    hidden = not shown and sys.stdout.isatty()
    return tqdm(results, desc="Classifying", unit=" patents", leave=False, disable=hidden or None)


def _identity(model: str, options: Options) -> str:
    """All that a line depends on, apart from its record."""
    folder = Path(model) if os.path.isdir(model) else Path(str(cached_file(model, "config.json"))).parent
    files = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in model_files(folder)]
    return repr((__version__, options, sorted(files)))
