"""Opening and exporting a `Bundle`: the weights, calibration and metadata that prediction needs."""

import logging
import math
from pathlib import Path

import numpy as np

from dissensus.errors import UserError
from dissensus.io.atomic import write_atomically
from dissensus.predict.export_format import MANIFEST_NAME, read_export, write_export
from dissensus.predict.run_format import read_runs
from dissensus.predict.schema import Bundle
from dissensus.scoring.acceptance import count_required_items, select_acceptance_threshold

log = logging.getLogger(__name__)


def read_bundle(directory: Path) -> Bundle:
    """Read a run, all seeds of a mode, or an export, after verifying every model file."""
    directory = directory.expanduser().resolve()
    if (directory / MANIFEST_NAME).is_file():
        return read_export(directory)
    return read_runs(directory)


def export(run: str | Path, folder: str | Path) -> None:
    """Copy the models of `run` and their calibration to `folder`, which must be new or empty."""
    source, target = (Path(path).expanduser().resolve() for path in (run, folder))
    if target == Path.cwd() or (target.exists() and (not target.is_dir() or any(target.iterdir()))):
        raise UserError(f"Cannot export to {folder}: it is in use. Pass a new or empty directory.")
    bundle = read_bundle(source)
    for directory in (source, *(seed.weights for seed in bundle.seeds)):
        if any(parent.exists() and parent.samefile(directory) for parent in target.parents):
            raise UserError(
                f"Cannot export to {folder}: it is inside {run}. Pass a directory outside it."
            )
    warn_about_collapsed_seeds(bundle)
    with write_atomically(target) as temporary_directory:
        write_export(bundle, temporary_directory)


def select_threshold(bundle: Bundle, min_precision: float) -> float:
    """Return the confidence from which predictions reach `min_precision`, and log its coverage."""
    if not 0 < min_precision < 1:
        raise UserError(
            f"The minimum precision must be above 0 and below 1; got {min_precision:g}."
        )
    if bundle.dev_grades is None:
        raise UserError(
            "This export has no dev results, which a minimum precision needs. Export the run again."
        )
    confidences = np.array(bundle.dev_grades.confidences)
    is_correct = np.array(bundle.dev_grades.is_correct)
    threshold = select_acceptance_threshold(confidences, is_correct, min_precision)
    if math.isinf(threshold):
        log.warning(
            "No row is accepted: the %d dev items do not establish a precision of %g at any "
            "threshold. That takes at least %d confident predictions without an error.",
            *(len(confidences), min_precision, count_required_items(min_precision)),
        )
    else:
        is_accepted = confidences >= threshold
        log.info(
            "Accepting a confidence of %.4f or more: %d of %d dev items, with a precision of %.3f",
            *(threshold, is_accepted.sum(), len(confidences), is_correct[is_accepted].mean()),
        )
    return threshold


def warn_about_collapsed_seeds(bundle: Bundle) -> None:
    for seed in bundle.seeds:
        if seed.collapsed:
            log.warning("Seed %d collapsed: it predicts one class for every dev item.", seed.seed)
