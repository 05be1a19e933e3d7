"""List a model's layers, shapes and parameters, or a .rec file's records and labels."""

import argparse
import os

from remx.core.errors import MXNetError
from remx.formats.recordio import MAGIC
from remx_cli.helpers import model_summary, record_summary
from remx_cli.helpers.model import add_model_arguments
from remx_cli.helpers.output import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a checkpoint's prefix, folder or either file; a file from nd.save; .onnx; or .rec"
    parser.add_argument("file", metavar="FILE", help=about)
    add_model_arguments(parser, positional=False)
    parser.add_argument("--sheet", metavar="OUT.png", help="write a .rec file's contact sheet")


def _holds_records(path: str) -> bool:
    if path.lower().endswith(".rec") or not os.path.isfile(path):
        return path.lower().endswith(".rec")
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def run(options: argparse.Namespace) -> Report:
    if _holds_records(options.file):
        if options.shape or options.layer or options.params or options.epoch is not None:
            raise MXNetError("--shape, --layer, --params and --epoch are only for checkpoints")
        return record_summary.describe(options.file, options.sheet)
    if options.sheet:
        raise MXNetError("--sheet is only for .rec files")
    return model_summary.describe(options)


def show(report: Report) -> str:
    return (record_summary if report["kind"] == "records" else model_summary).show(report)
