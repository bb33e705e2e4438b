"""Real windows under Xvfb, with real key and mouse events."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import ImageGrab

from collab_wrappers import load_trajectories, measure

requires_x11 = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)

pytestmark = [requires_x11, pytest.mark.slow]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def display():
    """The environment variables of a new Xvfb server."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x640x24"]
    command += ["-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        number = int(server.stdout.readline())
        yield os.environ | {"DISPLAY": f":{number}", "SDL_VIDEODRIVER": "x11"}
        server.terminate()


@pytest.fixture
def open_window(display):
    """Start a command, wait for its window, and return the process and `run_xdotool`."""
    processes = []

    def run_xdotool(*arguments):
        return subprocess.check_output(
            ["xdotool", *map(str, arguments)], env=display, text=True, timeout=60
        )

    def start_command(*arguments):
        command = [sys.executable, "-m", "pursuit_lab", *map(str, arguments)]
        processes.append(subprocess.Popen(command, env=display, stdout=subprocess.PIPE, text=True))
        wait_until(lambda: any(ImageGrab.grab(xdisplay=display["DISPLAY"]).getpixel((320, 320))))
        run_xdotool(
            "mousemove", 320, 70
        )  # the top of the window, which also gives it keyboard focus
        return processes[-1], run_xdotool

    yield start_command
    for process in processes:
        process.kill()


def close_with_escape(process, run_xdotool):
    """Press Escape until the process exits, and return its stdout."""
    wait_until(lambda: run_xdotool("key", "Escape", "sleep", 0.2) or process.poll() is not None)
    assert process.poll() == 0
    return process.stdout.read()


def test_keyboard_and_mouse_control_a_predator_that_is_scored(open_window, tmp_path):
    process, run_xdotool = open_window(
        "play", "--steps", 500, "--speed", 40, "--out", tmp_path / "me.npz"
    )
    for _ in range(2):
        for key in ("Right", "s"):
            run_xdotool("keydown", key, "sleep", 1, "keyup", key)
        run_xdotool("mousedown", 1, "sleep", 1, "mouseup", 1)
    wait_until(lambda: load_trajectories(tmp_path / "me.npz")[0].n_steps == 500)
    output = close_with_escape(process, run_xdotool)
    (episode,) = load_trajectories(tmp_path / "me.npz")
    actions = episode.actions[:, 0]
    assert (episode.n_steps, episode.viewer) == (500, "predator_0")
    assert f"You: {measure([episode]).score:z.2f}" in output
    assert (actions == [1, 0]).all(axis=1).any() and (actions == [0, -1]).all(axis=1).any()
    assert (actions[:, 1] > 0.5).any()  # towards the pointer, at the top
    assert np.diff(episode.positions[:, 0, 0])[actions[:, 0] == 1].sum() > 0


def test_escape_ends_a_game_early_and_keeps_the_recording(open_window, tmp_path):
    process, run_xdotool = open_window("play", "--steps", 5000, "--out", tmp_path / "me.npz")
    run_xdotool("keydown", "Left", "sleep", 3, "keyup", "Left")
    assert "Your team earned" in close_with_escape(process, run_xdotool)
    assert 0 < load_trajectories(tmp_path / "me.npz")[0].n_steps < 5000


@pytest.mark.parametrize("exit_signal", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_a_closed_terminal_or_a_kill_keeps_the_recording(open_window, tmp_path, exit_signal):
    process, run_xdotool = open_window("play", "--steps", 5000, "--out", tmp_path / "me.npz")
    run_xdotool("key", "Left")
    wait_until((tmp_path / "me.npz").exists)
    process.stdout.close()
    process.send_signal(exit_signal)
    process.wait(60)
    assert 15 <= load_trajectories(tmp_path / "me.npz")[0].n_steps < 5000


def test_watch_runs_until_it_is_closed(open_window):
    process, run_xdotool = open_window("watch", "--steps", 100_000)
    time.sleep(1)
    assert process.poll() is None
    close_with_escape(process, run_xdotool)
