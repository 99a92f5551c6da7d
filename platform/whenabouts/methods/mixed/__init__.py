"""Any mix of labels by one rule: each label is evidence about a hidden span, and the model trains on the posterior."""

from collections.abc import Iterator

from whenabouts.methods.base import Stage, Task
from whenabouts.methods.mixed.settings import MixedSettings
from whenabouts.methods.mixed.stages import PosteriorStage, StudentStage
from whenabouts.methods.supervised import SpanStage


class Mixed(MixedSettings):
    def stages(self, task: Task) -> Iterator[Stage]:
        if task.train.exact_N.all():
            yield SpanStage("supervised", task)
            return
        teacher = PosteriorStage(self, task)
        yield teacher
        yield StudentStage(task, *teacher.labels_and_draws())
