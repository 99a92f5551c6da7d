"""S4TLG (Luo et al., 2021): a teacher labels the unlabelled rows, while contrastive losses shape the encoders."""

from collections.abc import Iterator

from whenabouts.core.errors import InputError
from whenabouts.methods.base import Stage, Task
from whenabouts.methods.s4tlg.set_stage import SetStage
from whenabouts.methods.s4tlg.settings import S4TLGSettings
from whenabouts.methods.s4tlg.span_stage import OneSpanStage
from whenabouts.methods.supervised import SpanStage, require_exact_spans
from whenabouts.models.semi_markov import SemiMarkov


class S4TLG(S4TLGSettings):
    """Trains the run's model on the exact spans, and then on all rows with a teacher's pseudo-labels."""

    def check(self, task: Task) -> None:
        super().check(task)
        require_exact_spans(self.name, task.train)
        if task.train_settings.compile:
            raise InputError("train.compile=true does not work with method.name=s4tlg. Leave it out.")

    def stages(self, task: Task) -> Iterator[Stage]:
        first = SpanStage("supervised", task)
        if self.pretrain:
            yield first
        model = first.model
        yield SetStage(self, task, model) if isinstance(model, SemiMarkov) else OneSpanStage(self, task, model)
