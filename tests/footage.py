"""Small videos and a small image-text model, made on the spot."""

import string
from fractions import Fraction

import av
import numpy as np


def write_video(path, shades, rotation=0, codec="mpeg4", sound=0, **flips):
    """`shades` maps each frame's time to its brightness. The top left quarter of each frame is white.

    `sound` is the seconds of silence from time 0.
    """
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10, width=64, height=32, bit_rate=10**6)
        if rotation or flips:
            stream.set_display_rotation(rotation, **flips)
        if sound:
            audio = container.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
        for time, shade in shades.items():
            pixels = np.full((32, 64, 3), shade, np.uint8)
            pixels[:16, :32] = 255
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = round(10 * time), Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def steady(seconds, shade=lambda time: 0):
    return {tenth / 10: shade(tenth / 10) for tenth in range(round(10 * seconds))}


def write_small_siglip(folder):
    """The real architecture with random weights, so that no test waits for the real one."""
    import sentencepiece
    import torch
    import transformers

    folder.mkdir()
    with (folder / "spiece.model").open("wb") as file:
        text = iter([" ".join(string.ascii_lowercase)])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=text, model_writer=file, model_type="char", minloglevel=2
        )
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.SiglipConfig(
        text_config=size | {"vocab_size": 64}, vision_config=size | {"image_size": 32, "patch_size": 8}
    )
    torch.manual_seed(0)
    transformers.SiglipModel(config).save_pretrained(folder)
    images = transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32})
    tokenizer = transformers.SiglipTokenizer(str(folder / "spiece.model"))
    transformers.SiglipProcessor(images, tokenizer).save_pretrained(folder)
    return folder
