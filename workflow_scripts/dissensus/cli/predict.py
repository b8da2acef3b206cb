"""`dissensus predict`: labels a file of texts with a trained model."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dissensus.cli.arguments import (
    FILE_FORMAT_KEYS,
    MULTI_COLUMN_HELP,
    Subparsers,
    add_file_format_arguments,
    add_force_argument,
    add_run_argument,
    get_specified_values,
)
from dissensus.cli.diagnostics import configure_logging, suggest_flags_on_error
from dissensus.errors import UserError
from dissensus.stages.startup import pause_garbage_collection, resume_garbage_collection

if TYPE_CHECKING:
    from dissensus.config import ReaderConfig
    from dissensus.corpus.formats.file import SourceFile
    from dissensus.predict.input_file import InputFile
    from dissensus.predict.predictor import Predictor
    from dissensus.predict.schema import Bundle

MAX_SURVEY_BYTES = 50_000_000  # detection reads the whole file, which delays an error


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "predict",
        help="label a file of texts with a trained model",
        description="Write each text's label, calibrated distribution and predicted disagreement. "
        "The input columns default to those of the training file.",
    )
    parser.set_defaults(run_command=run_command)
    add_run_argument(parser)
    parser.add_argument("file", type=Path, metavar="FILE", help="a table, or one text per line")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        help=".csv, .parquet, .jsonl or .xlsx; default: CSV on standard output",
    )
    add_force_argument(parser)
    parser.add_argument("--text", metavar="COLUMN", help="the text to classify")
    for key in ("context", "prefix"):
        help_text = f"{MULTI_COLUMN_HELP[key]}; the flag alone selects none"
        parser.add_argument(f"--{key}", nargs="*", metavar="COLUMN", help=help_text)
    parser.add_argument(
        "--keep", nargs="*", metavar="COLUMN", help="copied to the output; default: id and text"
    )
    parser.add_argument(
        "--min-precision",
        type=float,
        metavar="P",
        help="add the column `accepted`: rows that are right with this precision, such as 0.95",
    )
    parser.add_argument(
        "--per-annotator", action="store_true", help="write a row for each item and annotator"
    )
    parser.add_argument("--annotator", metavar="COLUMN", help="the annotator of each row")
    parser.add_argument(
        "--pseudonyms",
        type=Path,
        metavar="FILE",
        help="the study's pseudonyms.parquet, for an export",
    )
    parser.add_argument(
        "--format",
        choices=["lewidi"],
        help="write the shared task's files to the directory --output",
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--bf16", action="store_true", help="faster, and accurate to two decimals")
    add_file_format_arguments(parser)


def run_command(options: argparse.Namespace) -> None:
    from dissensus.predict.bundle import read_bundle
    from dissensus.predict.files import iter_output_chunks
    from dissensus.predict.lewidi_submission import get_submission_paths, write_submission
    from dissensus.predict.output_path import check_predictions_path
    from dissensus.predict.panels import add_pseudonyms
    from dissensus.predict.table_writers import check_table_suffix, write_chunks

    configure_logging()
    _check_flags(options)
    bundle = read_bundle(options.run)
    if options.pseudonyms:
        bundle = add_pseudonyms(bundle, options.pseudonyms)
    output_paths = []
    if options.format == "lewidi":
        output_paths = get_submission_paths(options.output, options.file)
    elif options.output:
        check_table_suffix(options.output)
        output_paths = [options.output]
    for path in output_paths:
        check_predictions_path(path, options.file, options.run, options.force)
    with suggest_flags_on_error():
        input_file = _open_input_file(options, bundle)
        predictor = _load_predictor(options, bundle)
        if options.format == "lewidi":
            write_submission(bundle, input_file, predictor.predict_per_annotator, output_paths)
        else:
            predict = (
                predictor.predict_per_annotator
                if options.per_annotator
                else predictor.predict_table
            )
            write_chunks(iter_output_chunks(input_file, predict), options.output)


def _check_flags(options: argparse.Namespace) -> None:
    is_lewidi = options.format == "lewidi"
    if is_lewidi and (not options.output or options.output.is_file()):
        raise UserError("--format lewidi writes two files. Pass --output a directory for them.")
    if options.per_annotator or is_lewidi:
        if options.min_precision is not None:
            raise UserError(
                "--min-precision applies to an item's label, so it is not valid with "
                "--per-annotator or --format lewidi."
            )
    elif options.annotator or options.pseudonyms:
        raise UserError("--annotator and --pseudonyms need --per-annotator or --format lewidi.")


def _open_input_file(options: argparse.Namespace, bundle: Bundle) -> InputFile:
    from dissensus.corpus.formats.file import SourceFile
    from dissensus.predict.input_file import MissingTextError, open_input_file, open_survey
    from dissensus.predict.panels import attach_panels

    format_options = get_specified_values(options, FILE_FORMAT_KEYS)
    source = SourceFile(options.file, options.file.name, **format_options)
    text = None if options.text is None else [options.text]
    overrides = {"text": text, "context": options.context, "prefix": options.prefix}
    try:
        input_file = open_input_file(source, bundle.columns, overrides, options.keep)
    except MissingTextError:
        if not (survey := _detect_survey(source, format_options)):
            raise
        input_file = open_survey(source, survey, bundle.columns, overrides, options.keep)
    if not options.per_annotator and options.format != "lewidi":
        return input_file
    if input_file.panels is None:
        input_file = attach_panels(input_file, bundle.reader, options.annotator)
    has_annotators = input_file.annotator_column or input_file.panels
    if not has_annotators and (options.format == "lewidi" or not bundle.annotators):
        raise UserError(f"{source.name} names no annotators. Name their column with --annotator.")
    return input_file


def _detect_survey(source: SourceFile, format_options: dict[str, Any]) -> ReaderConfig | None:
    """Return the keys that `init` proposes, if `source` has its texts in the header."""
    from dissensus.cli.detection.inputs import read_inputs
    from dissensus.cli.detection.proposal import propose_dataset_config
    from dissensus.config import ReaderConfig

    if source.path.stat().st_size > MAX_SURVEY_BYTES:
        return None
    with suppress(UserError):  # the missing column is then the more useful error
        entry = propose_dataset_config(read_inputs([source.path], format_options), {}).entry
        if entry["layout"] == "survey" and entry.get("votes"):
            keys = ("layout", "votes", "annotator", "header_rows")
            return ReaderConfig(**{key: entry[key] for key in keys if entry.get(key)})
    return None


def _load_predictor(options: argparse.Namespace, bundle: Bundle) -> Predictor:
    """Import torch and load the models. It is called last, so that invalid input fails quickly."""
    pause_garbage_collection()
    try:
        from dissensus.models.devices import keep_freed_memory
        from dissensus.predict.predictor import Predictor

        keep_freed_memory()
        return Predictor(bundle, options.device, options.bf16, options.min_precision)
    finally:
        resume_garbage_collection()
