"""Render an episode of our game, with its pendulum."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from _pursuit.checks import check_integer
from pursuit_env.api.rendering import Renderer
from pursuit_env.api.window import WINDOW_SIZE
from pursuit_lab.evaluation.backends.pursuit import PursuitBackend
from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.evaluation.rollout import RolloutRunner

_FPS = 20
MAX_GIF_STEPS = 2_000


def _iterate_renderer(runner: RolloutRunner, step_count: int, size: int) -> Iterator[Renderer]:
    """Yield one renderer after the reset and after each step."""
    check_integer("steps", step_count, 1)
    env, renderer = cast(PursuitBackend, runner.env).enable_pendulum(), None
    try:
        for _ in replace(runner, env=env).iterate_steps(range(1), step_count):
            yield (renderer := renderer or Renderer(env.simulation, size))
    finally:
        if renderer:
            renderer.close()


def encode_gif(runner: RolloutRunner, step_count: int, size: int = WINDOW_SIZE) -> bytes:
    """Return the first `step_count` steps of an episode, `size` pixels wide."""
    from PIL import Image

    check_integer("the steps of a GIF", step_count, 1, MAX_GIF_STEPS)
    frames = [renderer.render_frame() for renderer in _iterate_renderer(runner, step_count, size)]
    sample = np.concatenate(frames[:: len(frames) // 16 + 1])
    palette = Image.fromarray(sample).quantize(128, Image.Quantize.MAXCOVERAGE)
    images = map(Image.fromarray, frames)
    first, *others = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    buffer, duration = io.BytesIO(), 1000 // _FPS
    first.save(
        buffer,
        "GIF",
        save_all=True,
        append_images=others,
        duration=duration,
        loop=0,
        optimize=False,
    )
    return buffer.getvalue()


def add_animation(measurement: Measurement, runner: RolloutRunner) -> Measurement:
    """Return `measurement` with a short GIF for the report, if it is from our own game."""
    if not isinstance(runner.env, PursuitBackend):
        return measurement
    return replace(measurement, animation=base64.b64encode(encode_gif(runner, 150, 240)).decode())


def show_episode(runner: RolloutRunner, step_count: int) -> None:
    """Play an episode in a window, until it ends or the window is closed."""
    for renderer in _iterate_renderer(runner, step_count, WINDOW_SIZE):
        renderer.show(_FPS)
        if renderer.closed_by_user:
            break
