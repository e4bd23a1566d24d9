"""Publishing to the Hugging Face Hub: check the token first, push a finished folder afterwards."""

import logging
import shutil
import tempfile
from collections.abc import Collection
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    HTTPError,
    LocalTokenNotFoundError,
    OfflineModeIsEnabled,
)
from huggingface_hub.utils import validate_repo_id

from . import evaluate_metric
from .dataset_builder.errors import InputError

logger = logging.getLogger(__name__)

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write (https://huggingface.co/settings/tokens)."
_METRIC_SCRIPT = "evaluate_metric.py"
_METRIC_SPACE_FILES = ("README.md", "app.py", "requirements.txt")


def check_access(repo_id: str, repo_type: str = "model", token: str | None = None) -> str:
    """Return the full id, `namespace/name`, or say why a push to it would fail. Creates nothing."""
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise InputError(f"{repo_id!r} is not a Hub id such as 'your-name/patent-classifier'. {error}") from error

    api = HfApi(token=token)
    try:
        account = api.whoami()
    except LocalTokenNotFoundError as error:
        raise InputError(f"Pushing to {repo_id} needs a Hugging Face token, and there is none. {_LOG_IN}") from error
    except OfflineModeIsEnabled as error:
        raise InputError(f"Cannot push to {repo_id} while HF_HUB_OFFLINE is set. Unset it.") from error
    except (HTTPError, OSError, ValueError) as error:
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(f"The Hub does not accept the token for {repo_id}. {error} {_LOG_IN}") from error
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.TOO_MANY_REQUESTS) and "/" in repo_id:
            # Not every private Hub has this route, and the public one limits it far more strictly than uploads.
            logger.warning(
                "%s did not confirm the token (HTTP %s). The push will still be tried.", api.endpoint, status
            )
            return repo_id
        raise InputError(f"Cannot reach the Hub at {api.endpoint} ({error}). Check the network.") from error

    if "/" not in repo_id:
        repo_id = f"{account['name']}/{repo_id}"
    obstacle = _obstacle(account, repo_id.partition("/")[0])
    if obstacle and not _may_write_existing(api, repo_id, repo_type):
        raise InputError(f"Cannot push to {repo_id}: {obstacle}")
    return repo_id


def push_folder(
    folder: str | Path,
    repo_id: str,
    repo_type: str = "model",
    private: bool | None = None,
    token: str | None = None,
    ignore: Collection[str] = (),
) -> str:
    """Upload a folder, less the glob patterns in `ignore`, and return the repository's URL."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder, so there is nothing to push to {repo_id}.")
    try:
        return upload(folder, repo_id, repo_type, private, token, ignore)
    except InputError as error:
        raise InputError(
            f"{error}\nThe local folder {folder} is intact. Once the cause is fixed, push it with:\n"
            f"    hf upload {repo_id} {folder} . --repo-type {repo_type}{' --private' if private else ''}"
            + "".join(f" --exclude '{pattern}'" for pattern in ignore)
        ) from error


def publish_metric(repo_id: str, private: bool | None = None, token: str | None = None) -> str:
    """Publish the metric as a Space that `evaluate.load(repo_id)` opens, and return its URL."""
    repo_id = check_access(repo_id, "space", token)
    name = repo_id.partition("/")[2]
    # The script takes the Space's name. It is imported under that name, and sits beside the page and its imports.
    if "." in name or name in ("app", "datasets", "evaluate", "gradio"):
        raise InputError(f"A metric cannot be loaded under the name {name!r}. Choose one such as 'hierarchical_f1'.")
    source = Path(evaluate_metric.__file__).parent
    with tempfile.TemporaryDirectory() as scratch:
        space = Path(scratch)
        shutil.copyfile(source / _METRIC_SCRIPT, space / f"{name}.py")
        for file in _METRIC_SPACE_FILES:
            text = (source / file).read_text(encoding="utf-8")
            (space / file).write_text(text.replace('load("evaluate_metric")', f'load("{repo_id}")'), encoding="utf-8")
        return upload(space, repo_id, "space", private, token)


def _obstacle(account: dict[str, Any], namespace: str) -> str | None:
    """Why the account cannot create a repository in the namespace. What the Hub leaves unsaid is taken as allowed."""
    access = account.get("auth", {}).get("accessToken", {})
    if access.get("role") == "read":
        return f"the token may only read. {_LOG_IN}"
    user = account["name"]
    if namespace.lower() != user.lower() and "orgs" in account:
        writable = {org["name"].lower() for org in account["orgs"] if org.get("roleInOrg") != "read"}
        if namespace.lower() not in writable:
            return f"the token is {user}'s, who may not write to {namespace}. Use an id that starts with {user}/."
    scopes = access.get("fineGrained", {}).get("scoped")
    if scopes is not None and not any(
        scope["entity"].get("name", namespace).lower() == namespace.lower() and "repo.write" in scope["permissions"]
        for scope in scopes
    ):
        return f"the fine-grained token has no write access to the repositories of {namespace}. {_LOG_IN}"
    return None


def _may_write_existing(api: HfApi, repo_id: str, repo_type: str) -> bool:
    """Write access can also be granted to one repository alone."""
    try:
        api.auth_check(repo_id, repo_type=repo_type, write=True)
    except HTTPError:
        return False
    return True


def upload(
    folder: str | Path,
    repo_id: str,
    repo_type: str,
    private: bool | None,
    token: str | None = None,
    ignore: Collection[str] = (),
) -> str:
    """As `push_folder`, for a scratch folder that the user cannot push again by hand."""
    api = HfApi(token=token)
    sdk = "gradio" if repo_type == "space" else None
    try:
        url = api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True, space_sdk=sdk)
        # `private` has no effect on a repository that exists already.
        if private and api.repo_info(url.repo_id, repo_type=repo_type).private is False:
            raise InputError("it exists and is public. Make it private in its settings, or choose another id.")
        api.upload_folder(repo_id=url.repo_id, folder_path=folder, repo_type=repo_type, ignore_patterns=list(ignore))
    except (HTTPError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"The push to {repo_id} failed: {error}") from error
    return str(url)
