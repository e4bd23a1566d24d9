"""`thmm publish`: a model, the metric or the app, to the Hub."""

import argparse
from pathlib import Path

from ..dataset_builder.errors import InputError


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="thmm publish", description="Put something on the Hugging Face Hub.")
    commands = parser.add_subparsers(dest="what", required=True, metavar="WHAT")
    model = commands.add_parser("model", help="a trained or exported model")
    model.add_argument("folder", type=Path, metavar="FOLDER", help="the model's folder")
    model.add_argument(
        "--publish_memory", action="store_true", help="agree to publish the ids, titles and vectors of training patents"
    )
    metric = commands.add_parser("metric", help="the metric, as a Space that evaluate.load opens")
    app = commands.add_parser("app", help="the page, as a Space")
    app.add_argument("--model", required=True, metavar="HUB_ID", help="the published model that the page serves")
    for command in (model, metric, app):
        command.add_argument("repo", metavar="REPO", help="the Hub id to write, such as your-name/patents")
        command.add_argument("--private", action="store_const", const=True, help="create a private repository")
    args = parser.parse_args(argv)

    if args.what == "model":
        print(_publish_model(args.folder, args.repo, args.private, args.publish_memory))
    elif args.what == "metric":
        from ..hub import publish_metric

        print(publish_metric(args.repo, args.private))
    else:
        from ..space import publish_app

        print(publish_app(args.model, args.repo, args.private))


def _publish_model(folder: Path, repo_id: str, private: bool | None, consent: bool) -> str:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that `thmm train` or `thmm export` wrote.")

    from ..hub import check_access
    from ..loading import load_config
    from ..publishing import check_consent, push_model

    check_consent(load_config(str(folder)).sizes.get("memory", 0), consent)
    return push_model(folder, check_access(repo_id), private)
