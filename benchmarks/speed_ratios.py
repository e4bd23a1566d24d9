"""The rows of speed.py's table of ratios: work, our figure, the peer, its figure, the ratio and the target."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedTokenizerFast

from tests.per_label import PerLabelHeads
from thmm.dataset_builder.errors import require
from thmm.dataset_builder.records import Record
from thmm.encoder_thmm import fastest_dtype
from thmm.heads_thmm import Dense, NodeHeads
from thmm.loading import quietly
from thmm.modeling_thmm import summed_loss
from thmm.pipeline_thmm import BATCH_SIZE, FAST_PRUNE_BELOW, PatentClassificationPipeline
from thmm.taxonomy_thmm import Taxonomy
from thmm.training.trainer import bf16_products

from .generated import paper_taxonomy
from .measuring import python
from .speed_inputs import Inputs, NotGiven

Rows = Iterator[tuple[str, ...]]

_WEEKLY_BYTES = 300_000_000  # about a third of a week's grants
_BARE_PARSE = """
import mmap, os, re, sys
from lxml import etree
parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
text = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, access=mmap.ACCESS_READ)
starts = [match.start() for match in re.finditer(rb"<[?]xml ", text)]
for start, stop in zip(starts, [*starts[1:], len(text)]):
    etree.fromstring(text[start:stop], parser)
"""


def _rates(work: str, count: int, ours: float, peer: str, theirs: float, target: str = "") -> tuple[str, ...]:
    return work, f"{count / ours:,.1f} patents/s", peer, f"{count / theirs:,.1f}", f"{theirs / ours:.1f}×", target


def classify(inputs: Inputs) -> Rows:
    subject, exported = inputs.default(), inputs.exported
    patents, classifier = subject.sample(2 * BATCH_SIZE), subject.classifier
    peer = _sentence_transformer(inputs, classifier, patents)
    plain, int8, theirs = inputs.stopwatch.race(lambda: classifier(patents), lambda: exported(patents), peer)
    name = "sentence-transformers, encoding only"
    yield _rates("Whole classification, PyTorch", len(patents), plain, name, theirs, "1.0×")
    yield _rates("Whole classification, exported", len(patents), int8, name, theirs, "2.0×")


def _sentence_transformer(
    inputs: Inputs, classifier: PatentClassificationPipeline, patents: list[Record]
) -> Callable[[], Any]:
    """Encodes, with the model's own encoder, just the text that the model reads."""
    processor, folder = classifier.processor, inputs.scratch / "encoder"
    with quietly():
        classifier.model.encoder.save_pretrained(folder)
        tokenizer = processor.tokenizer  # its own files would point to thmm's processor
        plain = PreTrainedTokenizerFast(tokenizer_object=tokenizer.backend_tokenizer, pad_token=tokenizer.pad_token)
        plain.save_pretrained(folder)
        library = require("sentence_transformers", "benchmarks")
        peer = library.SentenceTransformer(str(folder), device=str(classifier.device))
    peer.max_seq_length = processor.window
    windows = processor.windows([processor.field_texts(patent) for patent in patents])
    texts = tokenizer.batch_decode(
        [window for patent in windows for field in patent for window in field], skip_special_tokens=True
    )
    return lambda: peer.encode(texts, show_progress_bar=False)


def fast(inputs: Inputs) -> Rows:
    subject = inputs.long()
    patents, classifier = subject.sample(BATCH_SIZE), subject.classifier
    quick, full = inputs.stopwatch.race(lambda: classifier(patents, fast=True), lambda: classifier(patents))
    work = f"{len(classifier.processor.fields)} long fields, fast setting"
    yield _rates(work, len(patents), quick, "the full setting", full, "4×")


@torch.no_grad()
def scoring(inputs: Inputs) -> Rows:
    """In the pipeline's batch, pruned scoring mostly waits for the weights. A larger batch shows the arithmetic."""
    subject = inputs.paper()
    model, features = subject.classifier.model, subject.features()
    heads, config = model.heads, model.config
    everything = model.mixer(features.fields, features.present)
    peer = PerLabelHeads(config.taxonomy, everything.shape[1], config.head_width, 0).copy_from(heads).eval()
    for size, modes in ((BATCH_SIZE, ("pruned", "exact")), (8 * BATCH_SIZE, ("pruned",))):
        documents = everything[torch.arange(size) * len(everything) // size]
        ours = (partial(heads, documents, FAST_PRUNE_BELOW if mode == "pruned" else 0.0) for mode in modes)
        theirs, *times = inputs.stopwatch.race(partial(peer, documents), *ours)
        for mode, seconds in zip(modes, times, strict=True):
            work = f"{len(config.labels)} full-width heads, {mode} scoring, {size:,} at once"
            yield _rates(work, size, seconds, "a module per label", theirs, "8×" * (mode == "pruned"))


def training(inputs: Inputs, device: str = "cpu") -> Rows:
    """The paper's shape on random numbers: 767 labels, 768 inputs, a batch of 64."""
    taxonomy = paper_taxonomy()
    with torch.device(device):
        ours, peer = NodeHeads(taxonomy, 768, 256, 0.25, linked=True), PerLabelHeads(taxonomy, 768, 256, 0.25)
    for layer in ours.modules():
        if isinstance(layer, Dense):
            layer.reset_parameters()
    optimizer = torch.optim.AdamW(ours.parameters(), weight_decay=0, fused=True)
    steps = {"float32": _training_step(ours, optimizer, taxonomy)}
    if device == "cpu" and fastest_dtype(torch.device(device)) == torch.bfloat16:  # training's default there
        steps = {"bf16 products": _training_step(ours, optimizer, taxonomy, bf16_products)} | steps
    stock = _training_step(peer, torch.optim.Adam(peer.parameters()), taxonomy)
    theirs, *times = inputs.stopwatch.race(stock, *steps.values(), warm_ups=2)
    for i, (precision, seconds) in enumerate(zip(steps, times, strict=True)):
        work = f"Paper-size heads, training step, {precision}" + ", GPU" * (device != "cpu")
        name, target = "a module per label, Adam, float32", "3.5×" * (i == 0 and device == "cpu")
        yield work, f"{seconds:.3g} s", name, f"{theirs:.3g} s", f"{theirs / seconds:.1f}×", target


def _training_step(
    heads: nn.Module,
    optimizer: torch.optim.Optimizer,
    taxonomy: Taxonomy,
    precision: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Callable[[], None]:
    with next(heads.parameters()).device:
        documents, truth = torch.randn(64, 768), torch.rand(64, len(taxonomy)) < 0.01

    def step() -> None:
        with precision():
            summed_loss(heads(documents), truth).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def start_up(inputs: Inputs) -> Rows:
    ours, bare = inputs.stopwatch.race(lambda: python("-m", "thmm", "--help"), lambda: python("-c", "pass"))
    yield "`thmm --help`", f"{ours:.2f} s", "an empty Python", f"{bare:.2f} s", "", "0.4 s"


def convert(inputs: Inputs) -> Rows:
    documents = b"".join(path.read_bytes().strip() + b"\n" for path in inputs.given("xml"))
    weekly = inputs.scratch / "weekly.xml"
    weekly.write_bytes(documents * (_WEEKLY_BYTES // len(documents) + 1))
    megabytes = weekly.stat().st_size / 1e6
    ours, bare = inputs.stopwatch.race(
        lambda: python("-m", "thmm", "convert", weekly), lambda: python("-c", _BARE_PARSE, weekly), warm_ups=0
    )
    rate, its = f"{megabytes / ours:.0f} MB/s", f"{megabytes / bare:.0f}"
    yield "`thmm convert` on weekly XML", rate, "a bare lxml parse", its, f"{ours / bare:.1f}× its time", "2.5× at most"


def gpu(inputs: Inputs) -> Rows:
    if not torch.cuda.is_available():
        raise NotGiven("a CUDA GPU")
    subject = inputs.default("cuda")
    patents, classifier = subject.sample(32 * BATCH_SIZE), subject.classifier
    ours, theirs = inputs.stopwatch.race(
        lambda: classifier(patents), _sentence_transformer(inputs, classifier, patents)
    )
    yield _rates("Whole classification, GPU", len(patents), ours, "sentence-transformers, encoding only", theirs)
    yield from training(inputs, "cuda")
