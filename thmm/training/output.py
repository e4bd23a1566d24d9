"""The output folder: what may be overwritten, what a run resumes from, and how a finished model appears."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from ..dataset_builder.atomic import atomic_file
from ..dataset_builder.errors import InputError
from ..loading import quietly
from ..modeling_thmm import THMMModel
from ..processing_thmm import THMMProcessor
from ..publishing import model_files


class OutputFolder:
    """Checkpoints live in OUT/checkpoints until the model is finished. Its config.json is the last file to appear."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self.path, self.overwrite = Path(path), overwrite
        self.checkpoints = self.path / "checkpoints"
        self._marker = self.checkpoints / "run.json"

    def check(self) -> None:
        nearest = next(folder for folder in (self.path, *self.path.resolve().parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"--output_dir {self.path}: {nearest} is not a folder that can be written to.")
        if self.checkpoints.exists() and not self._marker.exists() and any(self.checkpoints.glob("[!.]*")):
            raise InputError(f"{self.checkpoints} is not thmm's, and training needs that name. Choose another folder.")
        finished = (self.path / "config.json").exists()
        in_the_way = [] if self._marker.exists() else model_files(self.path)
        if (finished or in_the_way) and not self.overwrite:
            what = "a finished model" if finished else in_the_way[0].name
            raise InputError(f"{self.path} already holds {what}. Choose another --output_dir, or add --overwrite.")

    def check_resumable(self, run: dict[str, Any]) -> None:
        changed = self._changed(run)
        if changed and any(self.checkpoints.rglob("checkpoint-*")) and not self.overwrite:
            raise InputError(
                f"{self.path} holds an unfinished run that differs in: {', '.join(changed)}. "
                "Repeat its command to resume it, or add --overwrite to discard it."
            )

    def begin(self, run: dict[str, Any]) -> None:
        """`run` is whatever decides the result. Checkpoints of any other run are removed."""
        if self._changed(run):
            shutil.rmtree(self.checkpoints)
        with atomic_file(self._marker) as temporary:
            temporary.write_text(json.dumps(run))

    def finish(self, model: THMMModel, processor: THMMProcessor, texts: dict[str, str]) -> None:
        staged = self.checkpoints / "finished"
        shutil.rmtree(staged, ignore_errors=True)
        with quietly():
            model.save_pretrained(staged)
            processor.save_pretrained(staged)
        for name, text in texts.items():
            (staged / name).write_text(text, encoding="utf-8")
        (self.path / "config.json").unlink(missing_ok=True)
        for file in model_files(self.path):
            file.unlink()
        for file in sorted(staged.iterdir(), key=lambda file: file.name == "config.json"):
            shutil.copymode(self._marker, file)  # safetensors keeps its files from other users
            file.replace(self.path / file.name)
        if (logs := self.checkpoints / "runs").is_dir():  # TensorBoard's
            shutil.copytree(logs, self.path / "runs", dirs_exist_ok=True)
        shutil.rmtree(self.checkpoints)

    def _changed(self, run: dict[str, Any]) -> list[str]:
        before = json.loads(self._marker.read_bytes()) if self._marker.exists() else run
        return sorted(name for name in run.keys() | before.keys() if run.get(name) != before.get(name))
