"""What a model predicts: one of several classes, any number of tags, or a number."""

from es_features.models.tasks.classes import Classes
from es_features.models.tasks.numbers import Numbers
from es_features.models.tasks.tags import Tags
from es_features.models.tasks.task import Task

__all__ = ["TASKS", "Classes", "Numbers", "Tags", "Task"]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classes, Tags, Numbers)}
