"""A distribution over the sets of spans in which a sentence happens: a semi-Markov random field.

A span of length scale k scores start[first] + scale[k] + Σ inside[t, k] + log p_k(length) + end[last], and its weight
is summed over the scales. A set of spans that do not overlap weighs their product, and the empty set weighs 1. A span
that starts while the last is still recent also scores `repeat`, which says whether the thing tends to recur.

A prior that only knows where a sentence fits best also has `keep`, the probability that it is near at all. Each span
of a set is then kept with that probability.
"""

# B rows, T time steps, K length scales, R phases, L spans of any rows, D draws, M occurrences.

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.errors import WhenaboutsError
from whenabouts.core.spans import Timeline
from whenabouts.spans.block_scan import block_log_z
from whenabouts.spans.decoding import rank, rank_by_expected_iou
from whenabouts.spans.distribution import IMPOSSIBLE
from whenabouts.spans.lengths import LengthScales
from whenabouts.spans.scan import Chain, Floats, Messages, log_z_and_marginals, scan
from whenabouts.spans.set_decoding import DRAWS, even_draws, occurrences, sampled_counts

LOG_RARE = -10.0  # Spans are then too rare to crowd each other out.
TAIL = 0.05  # On each side of the count's interval.
MAX_SCORE = 30.0  # Of a start, an end or a step. The scan's products of a few such weights stay within float64.


class SetAnswer(NamedTuple):
    """What the distribution says of one sentence in one video."""

    presence: float
    moment_M3: Floats
    """Spans that do not overlap, as shares of the video, each with its probability. The likeliest is first."""
    count_range: tuple[int, int] | None
    """The 90% interval of their number."""


@dataclass(frozen=True)
class SpanSets:
    """The distribution of each row of a batch. As a `SpanDistribution`, it assumes that the set is not empty."""

    start_BT: Tensor
    end_BT: Tensor
    inside_BTK: Tensor
    scale_BK: Tensor
    repeat_B: Tensor
    lengths: LengthScales
    timeline: Timeline
    keep_BT: Tensor | None = None

    @classmethod
    def of(cls, score_BTC: Tensor, row_BC: Tensor, lengths: LengthScales, timeline: Timeline) -> Self:
        """Builds it from each step's (start, end, inside...) scores, and each row's (repeat, scale...) scores."""
        score_BTC, row_BC = (
            score_BTC.float().clamp(-MAX_SCORE, MAX_SCORE),
            row_BC.float().clamp(-3 * MAX_SCORE, MAX_SCORE),
        )
        start_BT, end_BT, inside_BTK = score_BTC[..., 0], score_BTC[..., 1], score_BTC[..., 2:]
        return cls(start_BT, end_BT, inside_BTK, row_BC[:, 1:], row_BC[:, 0], lengths, timeline)

    def __getitem__(self, rows: Tensor) -> Self:
        timeline = Timeline(*(each[rows] for each in vars(self.timeline).values()))
        start_BT, end_BT, inside_BTK, scale_BK, repeat_B = (each[rows] for each in self._scores)
        keep_BT = None if self.keep_BT is None else self.keep_BT[rows]
        return type(self)(start_BT, end_BT, inside_BTK, scale_BK, repeat_B, self.lengths, timeline, keep_BT)

    def log_z(self) -> Tensor:
        """Returns the (B,) log of the summed weights of all sets, in float64."""
        return _CompiledLogZ.apply(self, *self._scores) if self.start_BT.device.type == "cpu" else self.block_log_z()

    def marginals(self) -> tuple[Tensor, Tensor]:
        """Returns, on the CPU, the (B, T) probability that a step lies in a span, and the (B,) expected count."""
        _, start_BT, _, within_BTK, *_ = map(torch.from_numpy, log_z_and_marginals(*self._arrays()))
        return within_BTK.sum(2), start_BT.sum(1)

    def block_log_z(self) -> Tensor:
        start_BT, end_BT, inside_BTK, entry_BRK, repeat_B, advance_K = self._weights(torch.float64)
        inside_BTK = inside_BTK * self.timeline.mask_BT[..., None]
        return block_log_z(start_BT, end_BT, inside_BTK, entry_BRK, repeat_B, advance_K, self.lengths.forget)

    def log_z_beside(self, row_L: Tensor, span_L2: Tensor, log_factor_B: Tensor) -> Tensor:
        """Returns log Z over the sets that hold those spans, less the spans' own log weights.

        Each other span's weight is multiplied by the row's factor. The spans are given as edges, and do not overlap.
        """
        is_first_BT, is_last_BT = (torch.zeros_like(self.timeline.mask_BT) for _ in range(2))
        is_first_BT[row_L, span_L2[:, 0]] = is_last_BT[row_L, span_L2[:, 1] - 1] = True
        is_held_BT = is_first_BT.cumsum(1) + is_last_BT > is_last_BT.cumsum(1)
        # A set that lacks one of the spans misses a bonus at its start or end, and so counts for nothing.
        start_BT = (self.start_BT + log_factor_B[:, None]).masked_fill(is_held_BT, IMPOSSIBLE)
        # Where no other span is allowed, a held one must not gain by running on either.
        inside_BTK = self.inside_BTK.masked_fill((log_factor_B <= IMPOSSIBLE)[:, None, None], IMPOSSIBLE)
        held = replace(
            self,
            start_BT=start_BT.masked_fill(is_first_BT, MAX_SCORE),
            end_BT=self.end_BT.masked_fill(is_held_BT, IMPOSSIBLE).masked_fill(is_last_BT, MAX_SCORE),
            inside_BTK=inside_BTK.masked_fill(is_held_BT[..., None], 0),
        )
        by_scale_LK = self.scale_BK[row_L] + self.lengths.log_p(span_L2.diff()[:, 0])
        return held.log_z().index_add(0, row_L, -by_scale_LK.logsumexp(1) - 2 * MAX_SCORE)

    def log_weight(self, row_L: Tensor, first_LD: Tensor, end_LD: Tensor) -> Tensor:
        """Returns the (L, D) log weight of the spans between those edges, in those rows."""
        sum_BTK, row_L1 = F.pad(self.inside_BTK.cumsum(1), (0, 0, 1, 0)), row_L[:, None]
        by_scale_LDK = sum_BTK[row_L1, end_LD] - sum_BTK[row_L1, first_LD] + self.scale_BK[row_L1]
        by_scale_LDK = by_scale_LDK + self.lengths.log_p(end_LD - first_LD).float()
        return self.start_BT[row_L1, first_LD] + by_scale_LDK.logsumexp(2) + self.end_BT[row_L1, end_LD - 1]

    def log_p(self, span_BK2: Tensor) -> Tensor:
        """Returns the (B, K) log probability that each span is the only occurrence."""
        start_BK, end_BK = self.timeline.to_steps(span_BK2).round().long().unbind(-1)
        first_BK = start_BK.clamp(min=0).minimum(self.timeline.steps_B[:, None] - 1)
        end_BK = end_BK.minimum(self.timeline.steps_B[:, None]).maximum(first_BK + 1)
        row_B = torch.arange(len(first_BK), device=first_BK.device)
        return self.log_weight(row_B, first_BK, end_BK) - without_empty_set(self.log_z()).float()[:, None]

    def draws(self, count: int) -> Tensor:
        span_BD2 = np.stack([even_draws(chain, found, count) / len(chain.start_T) for chain, found in self._scans()])
        return torch.from_numpy(span_BD2).float().to(self.start_BT.device)

    def best(self, count: int) -> Tensor:
        return self.answers(count, 1 / 2)[0].to(self.start_BT)

    def answers(self, count: int, least: float, *, with_counts: bool = False) -> tuple[Tensor, list[SetAnswer]]:
        """Returns each row's `count` best spans, on the CPU, and its occurrences whose probability reaches `least`.

        The moments that are likelier than not lead the best spans, so that the two agree.
        """
        wanted = 0.0 if count else min(least, TAIL) if with_counts else least
        rows, draws, leads = [], [], []
        keep_BT = np.ones(self.start_BT.shape) if self.keep_BT is None else self.keep_BT.double().cpu().numpy()
        for (chain, found), keep_T in zip(self._scans(wanted), keep_BT, strict=True):
            steps = len(chain.start_T)
            presence = max(0.0, -math.expm1(-found.log_z)) * float(keep_T[:steps].max())
            if found.log_z < _log_z_of(wanted) or keep_T[:steps].max() < wanted:
                rows.append(SetAnswer(presence, np.empty((0, 3)), (0, 0) if with_counts else None))
                continue
            expected = float(found.before_T @ found.from_start_T)
            span_D2 = even_draws(chain, found, math.ceil(DRAWS * max(1.0, expected)))
            moment_M3 = occurrences(span_D2, expected / len(span_D2), least)
            moment_M3[:, 2] = (moment_M3[:, 2].clip(max=1) * _mean_inside(keep_T, moment_M3)).clip(max=presence)
            moment_M3 /= (steps, steps, 1)
            moment_M3 = moment_M3[np.argsort(-moment_M3[:, 2], kind="stable")]
            interval = _count_range(chain, found, keep_T) if with_counts else None
            rows.append(SetAnswer(presence, moment_M3[moment_M3[:, 2] >= least], interval))
            if count:
                kept_D = (_mean_inside(keep_T / keep_T[:steps].max(), span_D2)).cumsum()
                draws.append(span_D2[np.searchsorted(kept_D, np.arange(DRAWS) * kept_D[-1] / DRAWS, "right")] / steps)
                leads.append(moment_M3[moment_M3[:, 2] > 1 / 2][:count] / (1, 1, max(presence, 1 / 2)))
        if not count:
            return torch.empty(len(rows), 0, 3), rows
        # A sure model draws the same span again and again, so the last places are filled from a flatter distribution.
        flat = replace(self, start_BT=self.start_BT / 4, end_BT=self.end_BT / 4, inside_BTK=self.inside_BTK / 4)
        flat = replace(flat, scale_BK=self.scale_BK.log_softmax(1) + LOG_RARE)
        return _ranked(draws, leads, flat.draws(DRAWS // 4).cpu(), count), rows

    @property
    def _scores(self) -> tuple[Tensor, ...]:
        return self.start_BT, self.end_BT, self.inside_BTK, self.scale_BK, self.repeat_B

    def _weights(self, dtype: torch.dtype) -> list[Tensor]:
        """Returns the tensors that a scan takes. Those with a value for each step have `dtype`."""
        entry_BRK = self.lengths.entry_RK * self.scale_BK.double().exp()[:, None]
        by_step = [each.to(dtype).exp() for each in (self.start_BT, self.end_BT, self.inside_BTK)]
        return [*by_step, entry_BRK, self.repeat_B.double().exp(), self.lengths.advance_K.double()]

    @torch.no_grad()
    def _arrays(self) -> list[Any]:
        """Returns the arguments of the compiled scan."""
        weights = [each.contiguous().cpu().numpy() for each in self._weights(torch.float32)]
        return [*weights, self.lengths.forget, self.timeline.steps_B.cpu().numpy()]

    def _scans(self, min_presence: float = 0.0) -> Iterator[tuple[Chain, Messages]]:
        start_BT, end_BT, inside_BTK, entry_BRK, repeat_B, advance_K, forget, steps_B = self._arrays()
        for b, steps in enumerate(steps_B):
            by_step = start_BT[b, :steps], end_BT[b, :steps], inside_BTK[b, :steps]
            chain = Chain(*by_step, entry_BRK[b], repeat_B[b], advance_K, forget)
            found = scan(chain, _log_z_of(min_presence))
            if not math.isfinite(found.log_z):  # Compiled code would read past its arrays.
                raise WhenaboutsError("The model's scores are not finite. Its weights or the features are damaged.")
            yield chain, found


def without_empty_set(log_z: Tensor) -> Tensor:
    """Returns log(Z - 1)."""
    return log_z + (1e-12 - (-log_z).expm1()).log()


class _CompiledLogZ(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sets: SpanSets, *_scores: Tensor) -> Tensor:
        log_z_B, *context.marginals = map(torch.from_numpy, log_z_and_marginals(*sets._arrays()))
        return log_z_B

    @staticmethod
    def backward(context: Any, gradient_B: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(each * gradient_B.float().view(-1, *[1] * (each.dim() - 1)) for each in context.marginals)


def _log_z_of(presence: float) -> float:
    """Returns the log Z that gives this presence, less a margin for rounding."""
    return -math.log1p(-min(presence, 1 - 1e-9)) - 1e-9


def _mean_inside(x_T: Floats, span_M2: NDArray[Any]) -> Floats:
    first_M, end_M = span_M2[:, :2].astype(int).T
    total_T = np.append(0, x_T.cumsum())
    return (total_T[end_M] - total_T[first_M]) / (end_M - first_M)


def _count_range(chain: Chain, found: Messages, keep_T: Floats) -> tuple[int, int]:
    counts = sampled_counts(chain, found, keep_T)
    beyond = round(TAIL * len(counts))
    return int(counts[beyond]), int(counts[-1 - beyond])


def _ranked(draws: list[Floats], leads: list[Floats], spare_BD2: Tensor, count: int) -> Tensor:
    """Returns (B, K, 3): each row's moments, then the spans with the highest expected IoU, and then spare ones."""

    def best(span_BD2: Tensor, candidate_BC2: Tensor) -> Tensor:
        p_BD = torch.full(span_BD2.shape[:2], 1 / span_BD2.shape[1])
        return rank_by_expected_iou(span_BD2, p_BD, count, candidate_BC2).double()

    span_BD2 = torch.from_numpy(np.stack(draws)).float()
    other_BK3, spare_BK3 = best(span_BD2, span_BD2[:, ::2]), best(spare_BD2, spare_BD2)
    lead_BK3 = torch.full_like(other_BK3, torch.nan)
    for lead_K3, moment_M3 in zip(lead_BK3, leads, strict=True):
        lead_K3[: len(moment_M3)] = torch.from_numpy(moment_M3)
    other_BK3[..., 2] = other_BK3[..., 2].minimum(lead_BK3[..., 2].nan_to_num(1).amin(1, keepdim=True) - 1e-6)
    spare_BK3[..., 2] /= DRAWS  # No draw fell on them.
    all_BK3 = torch.cat([lead_BK3, other_BK3, spare_BK3], dim=1)
    return rank(all_BK3[..., :2].nan_to_num(), all_BK3[..., 2].nan_to_num(-torch.inf), count)
