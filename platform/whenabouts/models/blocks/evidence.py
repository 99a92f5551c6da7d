"""What linear discriminants, fitted in closed form, say of a sentence at each time step.

A frame is split into its scene, which is the mean of the frames around it, and the change from that. The change says
where a moment lies, starts and ends. The scene says whether the sentence is to be expected here at all.
"""

# V videos or crops, B rows, T time steps, D feature width, W text width, N training rows, C cues, J directions.

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from whenabouts.core.spans import TINY
from whenabouts.data.batches import Inputs
from whenabouts.data.corpus import Corpus, Split
from whenabouts.data.crops import pieces, rows_by_video
from whenabouts.models.base import Facts
from whenabouts.models.blocks.cues import shifted
from whenabouts.models.blocks.discriminant import COVARIANCE_STEPS, Discriminant
from whenabouts.models.blocks.local import Surroundings

# These are in usual lengths of a moment. They, and the gains, were chosen on validation rows.
SCENE_RADIUS = 24
EDGE_REACHES = (0.125, 0.5, 2.0, 8.0)  # How far the cues for a video's start and end carry.
EDGE_CUES, EDGE_GAIN = 2 * len(EDGE_REACHES), 4.0
FRAME_RIDGE = 1.0  # As a share of the mean variance.
USUAL_CHANGE = 0.2  # The training videos' share in the scale of a change, so that a still scene is not amplified noise.
SHARPNESS = 3.0  # Of the soft maximum over the scene's stretches.
SIMILARITY_GAIN = 30.0  # Brings an image-text model's cosines to the scale of the other cues.
MAX_PRIOR_CUE = 8.0  # In standard scores. A scene that is unlike all those of training must not overrule the steps.
KNOWN_SENTENCES, SAME_MEANING = 512, 0.8
FREE_SENTENCES, NOVEL_SHARE = 100, 0.05  # Among so many, this share of the training rows would itself count as novel.
STEP_CUES, PRIOR_CUES = 14, 9  # Features with a text side add two and one.


@dataclass(frozen=True)
class Frames:
    """All that the discriminants need of some videos, whatever the sentence."""

    video_VTD: Tensor
    mean_VD: Tensor
    scale_V11: Tensor
    """With `mean_VD`, what turns the steps into standard features."""
    mask_V1T: Tensor
    gain_V1T: Tensor
    """What turns a step less its scene into a change of unit size."""
    edge_VCT: Tensor
    rival_V3T: Tensor
    """The scores that a sentence must beat, in the change, in the scene and in the whole frame."""


class Evidence(nn.Module):
    """Five discriminants: of a moment's change, of the jumps at its ends, of its scene, and of its whole frames."""

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.usual, self.has_similarity = max(1.0, facts.usual_steps), facts.similarity
        self.far, self.near = round(SCENE_RADIUS * self.usual), max(1, round(self.usual / 4))
        self.inside, self.start, self.end = (
            Discriminant(facts.video_width + EDGE_CUES, facts.text_width) for _ in range(3)
        )
        self.scene, self.frame = (Discriminant(facts.video_width, facts.text_width) for _ in range(2))
        self.mean_D, self.scale = nn.Buffer(torch.zeros(facts.video_width)), nn.Buffer(torch.ones(()))
        self.known_SW = nn.Buffer(torch.zeros(KNOWN_SENTENCES, facts.text_width, dtype=torch.float16))
        self.same_meaning = nn.Buffer(torch.tensor(SAME_MEANING))
        self.reach_C1 = nn.Buffer(self.usual * torch.tensor(EDGE_REACHES)[:, None], persistent=False)

    @torch.no_grad()
    def fit(self, corpus: Corpus, train: Split, span_N2: Tensor, *, blind: bool) -> None:
        """Sets each sentence against all footage, so an occurrence with no label does little harm.

        A row whose span is NaN still says which scenes its sentence happens in.
        """
        centring_VD = corpus.centring.values[1 + torch.from_numpy(np.unique(train.video_N))].float() * (not blind)
        self.mean_D.copy_(centring_VD[:, :-1].mean(0))
        self.scale.copy_(centring_VD[:, -1].square().mean().sqrt() + TINY)
        is_known_N, steps_N1 = span_N2[:, 0].isfinite(), torch.from_numpy(corpus.videos.lengths[train.video_N, None])
        start_N, end_N = (span_N2.where(is_known_N[:, None], torch.tensor([0.0, 1.0])) * steps_N1).unbind(1)
        first_N = (start_N + 0.25).floor().minimum(steps_N1[:, 0] - 1)
        end_N, side = (end_N - 0.25).ceil().maximum(first_N + 1), round(self.usual)
        edge_N6 = torch.stack(
            [first_N - side, first_N, first_N + side, end_N - side, end_N, end_N + side], dim=1
        ).long()

        width = len(self.mean_D) + EDGE_CUES
        change_3ND, scene_ND = torch.zeros(3, len(train), width), torch.zeros(len(train), len(self.mean_D))
        stride, samples = corpus.videos.lengths[np.unique(train.video_N)].sum() // COVARIANCE_STEPS + 1, []
        for rows, first, both_DT in self._training_frames(corpus, train, blind):
            before_6ND = F.pad(both_DT.cumsum(1), (1, 0)).T[(edge_N6[rows].T - first).clamp(0, both_DT.shape[1])]
            inside_ND = (before_6ND[4] - before_6ND[1]) / (end_N - first_N)[rows, None]
            jump_2ND = (before_6ND[[0, 3]] - 2 * before_6ND[[1, 4]] + before_6ND[[2, 5]]) / side
            change_3ND[:, rows] += torch.cat([inside_ND[None], jump_2ND])[..., :width]
            scene_ND[rows] += inside_ND[:, width:]
            samples.append(both_DT.T[::stride].clone())
        change_DD, scene_DD = (x_ND.T @ x_ND / len(x_ND) for x_ND in torch.cat(samples).split(width, dim=1))
        # Scenes differ at least by the chance of their moments. Else one video would make any other look extreme.
        scene_DD = scene_DD + change_DD[:-EDGE_CUES, :-EDGE_CUES] / (2 * SCENE_RADIUS)

        sentence_NW, known = corpus.sentence_vectors(train.sentence_N), np.flatnonzero(is_known_N)
        fold_N = train.folds_of(span_N2)
        for discriminant, change_ND in zip((self.inside, self.start, self.end), change_3ND, strict=True):
            discriminant.fit(sentence_NW[known], change_ND[known], fold_N[known], change_DD, FRAME_RIDGE)
        self.scene.fit(sentence_NW, scene_ND, fold_N, scene_DD, FRAME_RIDGE)
        frame_ND, frame_DD = scene_ND + change_3ND[0, :, :-EDGE_CUES], scene_DD + change_DD[:-EDGE_CUES, :-EDGE_CUES]
        self.frame.fit(sentence_NW[known], frame_ND[known], fold_N[known], frame_DD, FRAME_RIDGE)
        sentences, count_S = np.unique(train.sentence_N, return_counts=True)
        commonest_S = sentences[np.argsort(-count_S, kind="stable")[:KNOWN_SENTENCES]]
        self.known_SW[: len(commonest_S)] = self._meanings(corpus.sentence_vectors(commonest_S))
        if len(sentences) >= FREE_SENTENCES:  # Where each row has its own sentence, a new one is nothing unusual.
            place_N = np.searchsorted(sentences, train.sentence_N)
            videos_S = np.bincount(np.unique(np.c_[place_N, train.video_N], axis=0)[:, 0])
            likeness_SK = self._meanings(corpus.sentence_vectors(sentences)) @ self.known_SW.float().T
            likeness_S = (
                likeness_SK.masked_fill(likeness_SK > 0.99, 0).amax(1).masked_fill(torch.from_numpy(videos_S > 1), 1)
            )
            self.same_meaning.copy_(likeness_S[place_N].quantile(NOVEL_SHARE).clamp(max=SAME_MEANING))

    @torch.no_grad()
    def read_video(self, inputs: Inputs) -> tuple[Frames, Tensor, Tensor]:
        """Returns the frames, the (V, T, D) change at each step, and (V, T, C) its nearness to the video's ends."""
        videos = inputs.videos
        centring_VD = inputs.centring_BD
        if centring_VD is None:
            centring_VD = F.pad(0 * inputs.video_BTD[:, 0], (0, 1), value=1.0)
        position_VT = inputs.timeline.indices() + videos.first_V[:, None]
        edge_VCT = self._edge_cues(position_VT, videos.whole_steps_V) * videos.mask_VT[:, None]
        frames, change_VDT, scene_VDT = self._split(inputs.video_BTD, centring_VD, videos.mask_VT, edge_VCT)
        fold_V, stride = videos.fold_V if self.training else None, max(1, self.near // 2)
        # These are smooth, so every few steps are enough.
        smooth_VDT = Surroundings(frames.mask_V1T, self.near).mean(change_VDT)[..., ::stride]
        scene_VDT = scene_VDT[..., ::stride]
        seen = {self.inside: smooth_VDT, self.scene: scene_VDT, self.frame: scene_VDT + smooth_VDT[:, :-EDGE_CUES]}
        for place, (discriminant, x_VDT) in enumerate(seen.items()):
            rival_VT = discriminant.background_of_features(x_VDT.mT, fold_V)
            frames.rival_V3T[:, place] = (
                rival_VT.repeat_interleave(stride, 1)[:, : change_VDT.shape[2]] * videos.mask_VT
            )
        return frames, change_VDT[:, :-EDGE_CUES].mT.contiguous(), edge_VCT.mT

    @torch.no_grad()
    def read_text(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Returns (B, J, D + C) directions to score frames with, and (B,) how unlike all known sentences each is.

        Where the features have a text side, the last direction is the sentence there.
        """
        sentence_BW, fold_B = inputs.sentence_BD, inputs.fold_B if self.training else None
        discriminants = self.inside, self.start, self.end, self.scene, self.frame
        directions = [each.directions(sentence_BW, fold_B) for each in discriminants]
        if self.has_similarity and inputs.joint_sentence_BD is not None:
            directions.append(SIMILARITY_GAIN * self.scale * inputs.joint_sentence_BD)
        direction_BJD = torch.stack(
            [F.pad(each, (0, directions[0].shape[1] - each.shape[1])) for each in directions], 1
        )
        return direction_BJD, F.relu(
            self.same_meaning - (self._meanings(sentence_BW) @ self.known_SW.float().T).amax(1)
        )

    @torch.no_grad()
    def forward(self, frames: Frames, direction_BJD: Tensor, index_B: Tensor | None) -> tuple[Tensor, Tensor]:
        """Returns (B, STEP_CUES, T) cues for where a moment lies, and (B, PRIOR_CUES, T) for whether there is one.

        The former begin with the lead over other sentences, and end with any similarity. `index_B` gives each row's
        video. Without it, one sentence is asked of every video.
        """
        rows = slice(None) if index_B is None else index_B
        mask_B1T, (of_frames_BJD, of_edges_BJC) = (
            frames.mask_V1T[rows],
            direction_BJD.split([len(self.mean_D), EDGE_CUES], dim=2),
        )
        far, wide, near = (Surroundings(mask_B1T, radius) for radius in (self.far, 2 * self.near, self.near))
        # Everything is linear in the frames, so their scores can be split in place of the frames themselves.
        if self.training:
            score_BJT = _products(frames.video_VTD, of_frames_BJD, index_B)
        else:  # A library keeps its frames in float16, and every other answer is rounded to agree with it.
            score_BJT = _products(frames.video_VTD, of_frames_BJD.half(), index_B).half().float()
        mean_BJT = far.mean(score_BJT)
        change_BJT = (score_BJT - mean_BJT) * frames.gain_V1T[rows] + of_edges_BJC @ frames.edge_VCT[rows]
        scene_BJT = mean_BJT[:, 3:] * frames.scale_V11[rows] + of_frames_BJD[:, 3:] @ frames.mean_VD[rows, :, None]
        rival_B1T, scene_rival_B1T, frame_rival_B1T = frames.rival_V3T[rows].split(1, dim=1)

        def standard(x_B1T: Tensor) -> Tensor:
            return x_B1T * (far.mean(x_B1T.square()) + 0.01).rsqrt()

        inside_B1T, jump_B2T = change_BJT[:, :1], wide.mean(change_BJT[:, 1:3])
        lead_B1T = near.mean(inside_B1T) - rival_B1T
        wide_B1T = wide.mean(lead_B1T)
        best_B1T = self._soft_maximum(wide_B1T, far)
        share_B1T = (wide_B1T - best_B1T).clamp(min=-3)
        step_cues = [lead_B1T, standard(inside_B1T), inside_B1T, rival_B1T, wide_B1T, share_B1T]
        step_cues += [(lead_B1T - 1).clamp(max=1.5).exp(), (SHARPNESS * share_B1T).clamp(max=1).exp(), jump_B2T]
        step_cues += [shifted(jump_B2T.mT, way * (2 * self.near + 1)).mT for way in (1, -1)]

        scene_lead_B1T = scene_BJT[:, :1] - scene_rival_B1T
        frame_B1T = wide.mean(change_BJT[:, 4:5]) + scene_BJT[:, 1:2]
        frame_lead_B1T = frame_B1T - frame_rival_B1T
        prior_cues = [scene_lead_B1T, scene_lead_B1T.clamp(max=0), scene_lead_B1T.tanh(), scene_BJT[:, :1], best_B1T]
        prior_cues += [best_B1T.clamp(max=0), frame_B1T, frame_lead_B1T, self._soft_maximum(frame_lead_B1T, far)]
        if self.has_similarity:
            step_cues += [near.mean(similar_B1T := standard(change_BJT[:, 5:])), similar_B1T]
            rise_B1T = wide.mean(score_BJT[:, 5:] - mean_BJT[:, 5:]) * frames.scale_V11[rows]
            prior_cues.append(scene_BJT[:, 2:] + rise_B1T)
        return torch.cat(step_cues, dim=1), torch.cat(prior_cues, dim=1).clamp(-MAX_PRIOR_CUE, MAX_PRIOR_CUE)

    def _soft_maximum(self, score_B1T: Tensor, far: Surroundings) -> Tensor:
        """Returns about the score of the best moment in each step's scene."""
        return (far.log_sum_exp(SHARPNESS * score_B1T) - math.log(self.usual)) / SHARPNESS

    def _edge_cues(self, position_VT: Tensor, whole_steps_V: Tensor) -> Tensor:
        """Returns (V, EDGE_CUES, T): how near each step is to its video's start and end."""
        distances = position_VT + 0.5, whole_steps_V[:, None] - position_VT - 0.5
        return torch.cat([(-each[:, None].abs() / self.reach_C1).exp() for each in distances], dim=1)

    def _split(
        self, video_VTD: Tensor, centring_VD: Tensor, mask_VT: Tensor, edge_VCT: Tensor
    ) -> tuple[Frames, Tensor, Tensor]:
        """Returns the frames without their rivals' scores, the change at each step, and its scene."""
        mask_V1T = mask_VT[:, None].float()
        far, x_VDT = Surroundings(mask_V1T, self.far), video_VTD.mT.contiguous()
        mean_VD, scale_V11 = (centring_VD[:, :-1] - self.mean_D) / self.scale, centring_VD[:, -1:, None] / self.scale
        around_VDT = far.mean(x_VDT)
        x_VDT = x_VDT - around_VDT
        variance_V1T = far.mean(x_VDT.square().mean(1, keepdim=True)) * scale_V11.square()
        gain_V1T = scale_V11 * ((1 - USUAL_CHANGE) * variance_V1T + USUAL_CHANGE).rsqrt()
        edge_VCT = EDGE_GAIN * (edge_VCT - far.mean(edge_VCT))
        frames = Frames(video_VTD, mean_VD, scale_V11, mask_V1T, gain_V1T, edge_VCT, torch.empty_like(edge_VCT[:, :3]))
        return frames, torch.cat([x_VDT * gain_V1T, edge_VCT], dim=1), around_VDT * scale_V11 + mean_VD[..., None]

    def _training_frames(self, corpus: Corpus, train: Split, blind: bool) -> Iterator[tuple[Tensor, int, Tensor]]:
        """Yields, a piece of a video at a time: the video's rows, the piece's first step, and its change and scene."""
        for rows in rows_by_video(np.arange(len(train)), train.video_N):
            video_TD, centring_1D = (pack[train.video_N[rows[0]]] for pack in (corpus.videos, corpus.centring))
            for read, kept in pieces(len(video_TD), 2 * self.far):
                position_1T = torch.arange(read.start, read.stop)[None]
                x_1TD, undo_1D = (each.float() * (not blind) for each in (video_TD[None, read], centring_1D))
                _, *both = self._split(
                    x_1TD, undo_1D, position_1T >= 0, self._edge_cues(position_1T, torch.tensor([len(video_TD)]))
                )
                yield torch.from_numpy(rows), read.start + kept.start, torch.cat(both, dim=1)[0, :, kept]

    def _meanings(self, sentence_SW: Tensor) -> Tensor:
        """Returns unit vectors less the mean sentence, since some encoders give any two sentences a high cosine.

        A tenth of the mean stays, so that the only sentence of a data set is still like itself.
        """
        return F.normalize(F.normalize(sentence_SW) - 0.9 * self.scene.mean_W)


def _products(video_VTD: Tensor, direction_BJD: Tensor, index_B: Tensor | None) -> Tensor:
    """Returns (B, J, T): the steps of each row's video along that row's directions."""
    direction_BJD = direction_BJD.to(video_VTD.dtype).contiguous()
    if index_B is None:
        return F.linear(video_VTD, direction_BJD[0]).mT.float().contiguous()
    by_video = direction_BJD.split(index_B.bincount(minlength=len(video_VTD)).tolist())
    return torch.cat([own_BJD @ video_TD.T for own_BJD, video_TD in zip(by_video, video_VTD, strict=True)]).float()
