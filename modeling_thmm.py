"""THMM: a hierarchical multi-label patent classifier over one shared text encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from .configuration_thmm import THMMConfig
from .encoder_thmm import build_encoder, encode_windows, join_windows
from .features_thmm import Features, FieldMixer, unpad_words
from .fusion_thmm import Described, Fusion
from .heads_thmm import Dense, FlatHeads, NodeHeads, TrunkHeads

# Saving a model copies the files that this one imports, and a saved model needs these two.
from .pipeline_thmm import PatentClassificationPipeline
from .processing_thmm import THMMProcessor
from .signals_thmm import SIGNALS, Titles

__all__ = ["PatentClassificationPipeline", "THMMModel", "THMMProcessor"]


def build_heads(config: THMMConfig, inputs: int) -> nn.Module | None:
    if config.heads == "trunk":
        return TrunkHeads(config.taxonomy, inputs, config.head_width, config.head_dropout)
    if config.heads in ("node", "unlinked"):
        return NodeHeads(config.taxonomy, inputs, config.head_width, config.head_dropout, config.heads == "node")
    if config.heads == "flat":
        return FlatHeads(inputs, len(config.taxonomy))
    if config.heads == "none":
        return None
    raise ValueError(f"The heads are trunk, node, unlinked, flat or none; not {config.heads!r}.")


def summed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy summed over the labels and averaged over the records."""
    return F.binary_cross_entropy_with_logits(logits.float(), labels.float(), reduction="sum") / len(logits)


class THMMModel(PreTrainedModel):
    """Tokens -> a vector per field -> a document vector -> heads and signals -> one logit per label."""

    config: THMMConfig
    config_class = THMMConfig
    base_model_prefix = "thmm"
    supports_gradient_checkpointing = True
    _supports_sdpa = True

    def __init__(self, config: THMMConfig, encoder: nn.Module | None = None) -> None:
        super().__init__(config)
        if config.exported and encoder is None:
            raise ValueError(
                "This is an ONNX export, with no PyTorch encoder: use the model that it was exported from. "
                "An export serves only as --model for `thmm classify`, `thmm evaluate` and `thmm app`."
            )
        taxonomy, hidden, fields = config.taxonomy, config.encoder_config.hidden_size, len(config.fields)
        self.encoder: Any = build_encoder(config.encoder_config) if encoder is None else encoder
        self.mixer = FieldMixer(fields, hidden, config.aggregation, config.field_dropout)
        self.heads = build_heads(config, self.mixer.outputs)
        self.signals = nn.ModuleDict({name: SIGNALS[name](taxonomy, hidden, config.sizes) for name in config.signals})
        channels = (self.heads is not None) + sum(SIGNALS[name].channels for name in config.signals)
        self.fusion = Fusion(taxonomy, channels, fields) if config.calibrated else None
        self.described = Described(taxonomy, Titles.channels) if config.described_below else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Dense | nn.Linear):
            module.reset_parameters()
        elif isinstance(module, FieldMixer):
            nn.init.zeros_(module.log_weights)

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        fingerprint: Tensor | None = None,
        word_ids: Tensor | None = None,
        word_counts: Tensor | None = None,
        labels: Tensor | None = None,
        prune_below: float = 0.0,
        return_dict: bool | None = None,
    ) -> SequenceClassifierOutput | tuple[Tensor, ...]:
        """Takes what `THMMProcessor` gives, and returns `logits` [records, labels] in the order of `id2label`.

        Args:
            labels: Zeros and ones [records, labels], ancestors included, for a `loss`.
            prune_below: With the paper's heads, skip the labels under a parent that scores less. 0 is exact.
        """
        logits = self.score(self.features(input_ids, attention_mask, fingerprint, word_ids, word_counts), prune_below)
        loss: Any = None if labels is None else summed_loss(logits, labels)
        output = SequenceClassifierOutput(loss=loss, logits=logits)
        return output.to_tuple() if return_dict is False else output

    def features(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        fingerprint: Tensor | None = None,
        word_ids: Tensor | None = None,
        word_counts: Tensor | None = None,
    ) -> Features:
        """Run the encoder, on the windows that hold text."""
        if input_ids.dim() != 4 or input_ids.shape[1] != len(self.config.fields):
            raise ValueError(
                f"input_ids must be [records, {len(self.config.fields)} fields, windows, tokens], "
                f"not {list(input_ids.shape)}. Prepare patents with this model's AutoProcessor."
            )
        lengths = attention_mask.sum(-1)
        used = lengths > 0
        if used.any():
            vectors = encode_windows(self.encoder, input_ids[used], lengths[used], self.config.pooling)
        else:
            vectors = self.mixer.centre[:0]
        return Features(
            fields=join_windows(vectors, lengths),
            present=used.any(-1),
            fingerprints=input_ids.new_zeros(len(input_ids)) if fingerprint is None else fingerprint,
            words=unpad_words(len(input_ids), word_ids, word_counts),
        )

    def channels(self, features: Features, prune_below: float = 0.0) -> dict[str, Tensor]:
        """The evidence of the heads and of each signal, as [records, labels, channels]."""
        channels = {}
        if self.heads is not None:
            channels["heads"] = self.heads(self.mixer(features.fields, features.present), prune_below)[..., None]
        with torch.no_grad():
            directions = self.mixer.direction(features.fields, features.present)
            return channels | {name: signal(directions, features) for name, signal in self.signals.items()}

    def score(self, features: Features, prune_below: float = 0.0) -> Tensor:
        """Logits [records, labels]."""
        if self.fusion is None and self.described is None:
            return self.channels(features, prune_below)["heads"][..., 0]
        return self.fuse(self.channels(features), torch.tensor(self.config.label_counts), features.present)

    def fuse(self, channels: dict[str, Tensor], counts: Tensor, present: Tensor) -> Tensor:
        taxonomy, logits = self.config.taxonomy, None
        if self.fusion is not None:
            logits = self.fusion(self.fusion.inputs(torch.cat(list(channels.values()), -1), counts, present))
        if self.described is not None:
            described = self.described(self.described.inputs(channels["titles"]))
            unseen = torch.tensor(self.config.label_counts, device=described.device) < self.config.described_below
            # The examples of its siblings say nothing against a described category, so it lifts its parent.
            if logits is not None:
                lifted = taxonomy.up(described.detach().masked_fill(~unseen, -torch.inf))
                described = torch.where(unseen, described, torch.maximum(logits, lifted))
            logits = described
        assert logits is not None
        return taxonomy.down(logits)


THMMModel.register_for_auto_class("AutoModel")
