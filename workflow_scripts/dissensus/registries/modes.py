"""The modes: the ways to train a classifier on annotators' votes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModeStyle:
    light_color: str  # from Okabe and Ito's palette, which suits colour-blind readers
    dark_color: str  # for the report's dark theme
    marker: str  # matplotlib's code
    glyph: str  # the same shape as a character


@dataclass(frozen=True)
class ModeSpec:
    name: str
    # (TrainingData, TrainingConfig) -> list[TrainingTask], with a task for each model to train.
    build_tasks: str
    style: ModeStyle
    # The table under data/{dataset}/ with the individual votes that the mode trains on, if any.
    votes_table: str | None = None
    # Whether each task trains a member. Their weights are saved only with `ensemble.keep_members`.
    has_members: bool = False
    # (TaskSpec, (models, items, classes) probabilities) -> the run's probabilities and labels.
    aggregate: str = "dissensus.training.aggregation:aggregate_members"
    # The keys of `training` that shape this mode and not every other.
    training_keys: tuple[str, ...] = ()
    # The top-level config sections that shape it.
    config_sections: tuple[str, ...] = ()
    # Corpus -> the reason why `init` should not propose the mode, or None.
    find_obstacle: str | None = None
    # How often an epoch reads each item, for resource estimates.
    passes_per_item: int = 1

    @property
    def predicts_per_annotator(self) -> bool:
        return self.votes_table is not None


MODES = {
    mode.name: mode
    for mode in (
        ModeSpec(
            "majority_vote",
            build_tasks="dissensus.training.modes.majority_vote:build_tasks",
            style=ModeStyle("#d55e00", "#f08a3c", "s", "■"),
            find_obstacle="dissensus.corpus.mode_obstacles:find_majority_vote_obstacle",
        ),
        ModeSpec(
            "ensemble",
            build_tasks="dissensus.training.modes.ensemble:build_tasks",
            style=ModeStyle("#009e73", "#2cc79b", "o", "●"),
            votes_table="member_votes.parquet",
            has_members=True,
            config_sections=("ensemble",),
            find_obstacle="dissensus.corpus.mode_obstacles:find_ensemble_obstacle",
            passes_per_item=5,
        ),
        ModeSpec(
            "multi_perspective",
            build_tasks="dissensus.training.modes.multi_perspective:build_tasks",
            style=ModeStyle("#0072b2", "#56b4e9", "^", "▲"),
            training_keys=("soft_labels",),
            find_obstacle="dissensus.corpus.mode_obstacles:find_multi_perspective_obstacle",
        ),
        ModeSpec(
            "annotator_heads",
            build_tasks="dissensus.training.modes.annotator_heads:build_tasks",
            style=ModeStyle("#b5598c", "#dd93bb", "D", "◆"),
            votes_table="head_votes.parquet",
        ),
    )
}
BASELINE_MODE = "majority_vote"


def list_unused_training_keys(mode: str) -> set[str]:
    """Return the keys of `training` that shape other modes and not `mode`."""
    specific_keys = {key for spec in MODES.values() for key in spec.training_keys}
    return specific_keys - set(MODES[mode].training_keys)
