"""Opens a trained model for the command line and the app, with the installed code rather than the model's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from safetensors import SafetensorError
from transformers import PreTrainedConfig
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from .configuration_thmm import THMMConfig
from .dataset_builder.errors import InputError, require
from .modeling_thmm import THMMModel
from .onnx_encoder import FILE, OnnxEncoder
from .pipeline_thmm import PatentClassificationPipeline
from .processing_thmm import THMMProcessor


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars and reports, which say nothing that a user can act on."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()


def load_config(name: str) -> THMMConfig:
    remedy = "Give --model the folder that `thmm train` wrote, or its Hub id."
    try:
        with quietly():
            values = PreTrainedConfig.get_config_dict(name)[0]
            if values.get("model_type") == "thmm":
                return THMMConfig.from_dict(values)
    except (OSError, ValueError) as error:
        raise InputError(f"The model {name} could not be opened: {str(error).splitlines()[0]}\n{remedy}") from error
    raise InputError(f"{name} holds no finished thmm model. {remedy}")


def load_classifier(name: str, **parameters: Any) -> PatentClassificationPipeline:
    """The pipeline for a folder or a Hub id. `parameters` are the pipeline's: device, threshold, top_k, fast."""
    config = load_config(name)
    if config.exported:
        require("onnxruntime", "onnx")
        if parameters.get("device") is None:  # its encoder runs there in any case
            parameters["device"] = "cpu"
    try:
        with quietly():
            encoder = OnnxEncoder(str(cached_file(name, FILE))) if config.exported else None
            loaded: Any = THMMModel.from_pretrained(name, config=config, encoder=encoder, output_loading_info=True)
            model, report = loaded
            processor = THMMProcessor.from_pretrained(name, trust_remote_code=False)
        if report["missing_keys"]:
            raise ValueError(f"it lacks the weights {min(report['missing_keys'])}")
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"The model {name} is incomplete or damaged: {error}\nCopy or train it again.") from error
    try:
        return PatentClassificationPipeline(model, processor=processor, task="patent-classification", **parameters)
    except ValueError as error:
        raise InputError(str(error)) from error
