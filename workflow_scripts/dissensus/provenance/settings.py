"""Which config keys enter a fingerprint, so that a release that adds a key invalidates nothing."""

from collections.abc import Iterable
from typing import Any

from dissensus.config import (
    ConfigSection,
    EnsembleConfig,
    ExplanationConfig,
    InputColumns,
    ReaderConfig,
    SummarizationConfig,
    TrainingConfig,
)
from dissensus.provenance.fingerprints import exclude_from_fingerprint

# These keys are always part of a fingerprint. Never extend the table: every stored fingerprint
# would change. Any other key counts only where its value changes the earlier behaviour.
ORIGINAL_KEYS: dict[type[ConfigSection], str] = {
    InputColumns: "text context prefix id summarized",
    EnsembleConfig: "min_votes max_members keep_members",
    ExplanationConfig: "items select ids runs modes seeds entropy lime_samples shap_evaluations "
    "precision",
    ReaderConfig: "layout id text context prefix annotator label votes slots labels not_votes "
    "order split group split_seed ties encoding quotes sheet",
    SummarizationConfig: "backend budget threshold tokenizer if_missing scorer scorer_layer "
    "checkpoint revision beams precision prompt url model reasoning_tokens column",
    TrainingConfig: "epochs batch_size learning_rate embedding_rate head_rate warmup weight_decay "
    "max_grad_norm patience best_by max_length soft_labels precision",
}
# The value of an added key that gives the earlier behaviour, where that is not its default.
EARLIER_VALUES: dict[tuple[type[ConfigSection], str], Any] = {}


def dump_settings(
    settings: ConfigSection, section: type[ConfigSection], exclude: Iterable[str] = ()
) -> dict[str, Any]:
    """Return the values of the keys that `section` defines, marked as by `mark_added_keys`."""
    keys = set(section.model_fields) - set(exclude)
    return mark_added_keys(settings.model_dump(include=keys), section)


def mark_added_keys(values: dict[str, Any], section: type[ConfigSection]) -> dict[str, Any]:
    """Exclude from the fingerprint each added key whose value gives the earlier behaviour."""
    added_keys = values.keys() - set(ORIGINAL_KEYS[section].split())
    neutral_keys = [key for key in added_keys if values[key] == _get_earlier_value(section, key)]
    return exclude_from_fingerprint(values, neutral_keys)


def get_earlier_values(section: type[ConfigSection]) -> dict[str, Any]:
    """Return the values that stand for keys which a stored record of `section` lacks."""
    return {key: value for (owner, key), value in EARLIER_VALUES.items() if owner is section}


def _get_earlier_value(section: type[ConfigSection], key: str) -> Any:
    default = section.model_fields[key].get_default(call_default_factory=True)
    if isinstance(default, ConfigSection):
        default = default.model_dump()
    return EARLIER_VALUES.get((section, key), default)
