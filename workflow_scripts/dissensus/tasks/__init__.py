"""The kinds of task, and the items table as the stages after `disaggregate` read it."""

from collections.abc import Iterable

from dissensus.registries.task_kinds import TaskKind
from dissensus.tasks.categorical import CategoricalTask
from dissensus.tasks.multi_label import MultiLabelTask
from dissensus.tasks.ordinal import OrdinalTask
from dissensus.tasks.spec import TaskSpec

__all__ = ["TaskKind", "TaskSpec", "build_task"]

TASK_CLASSES = {task.kind: task for task in (CategoricalTask, OrdinalTask, MultiLabelTask)}


def build_task(class_names: Iterable[str], kind: TaskKind = "categorical") -> TaskSpec:
    return TASK_CLASSES[kind](tuple(class_names))
