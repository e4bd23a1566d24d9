"""The page and its HTTP API."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..classifying.lines import Labeller
from ..dataset_builder.errors import InputError, require
from ..loading import load_classifier

MAX_UPLOAD = "2gb"


@contextmanager
def serving(model: str, port: int | None = None, host: str = "127.0.0.1") -> Iterator[str]:
    """Serve the page, and yield its address. Uploads and workbooks stay in a private folder, which goes at the end."""
    if port is not None:
        _check_free(host, port)
    with tempfile.TemporaryDirectory(prefix="thmm-app-") as scratch:
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=scratch)
        gradio = require("gradio", "app")
        from .page import build_page

        page = build_page(Labeller(load_classifier(model)), Path(model).resolve().name)
        fonts = {"font": [gradio.themes.Font("system-ui"), gradio.themes.Font("sans-serif")]}
        fonts["font_mono"] = [gradio.themes.Font("ui-monospace"), gradio.themes.Font("monospace")]
        _, address, _ = page.launch(
            server_name=host,
            server_port=port,
            prevent_thread_lock=True,
            quiet=True,
            theme=gradio.themes.Default(primary_hue="blue", **fonts).set(body_text_color_subdued="*neutral_500"),
            css_paths=Path(__file__).with_name("style.css"),
            footer_links=["api"],
            max_file_size=MAX_UPLOAD,
            # Said outright, since variables in the environment could otherwise turn these on.
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
        )
        try:
            yield address
        finally:
            page.close(verbose=False)


def _check_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise InputError(f"The port {port} is not free. Choose another with --port.") from error
