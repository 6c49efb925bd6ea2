import numpy as np
import pytest

from claifo_sb3.alignment.probe import AgentFrames


def _render_episode(rng, step_count, speed):
    """A robot that leaves its initial position, and a small ball, before an asymmetric background."""
    background = np.full((32, 32, 3), (60, 80, 110), np.uint8)
    background[20:], background[4:10, 4:9], background[23:28, 15:27] = (120, 110, 90), (170, 170, 60), (70, 50, 40)
    background[6:8, 15:28], background[12:26, 7:9] = (20, 30, 50), (150, 150, 160)
    frames = np.repeat(background[None], step_count, 0)
    robot, ball, direction = np.array([13.0, 12.0]), rng.integers(3, 28, 2), rng.uniform(-1, 1, 2)
    for frame in frames:
        y, x = robot.clip(0, 27).astype(int)
        frame[y : y + 5, x : x + 5], frame[ball[0] : ball[0] + 2, ball[1] : ball[1] + 2] = (210, 120, 40), (30, 200, 60)
        robot += speed * direction
    return frames


@pytest.fixture(scope="session")
def agent_frames():
    rng = np.random.default_rng(0)
    episodes = np.stack([_render_episode(rng, 13, speed=0.7) for _ in range(32)])
    return AgentFrames(episodes[:, 0], np.concatenate(episodes[:, 1:]))


@pytest.fixture(scope="session")
def videos():
    """``(8, 24, 32, 32, 3)`` episodes in the agent's appearance."""
    rng = np.random.default_rng(1)
    return np.stack([_render_episode(rng, 24, speed=0.7) for _ in range(8)])
