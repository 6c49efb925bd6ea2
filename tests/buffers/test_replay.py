import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from claifo_sb3.buffers.frame_store import CachedInputs, FrameStore
from claifo_sb3.buffers.replay import FrameReplayBuffer

ACTIONS = gym.spaces.Box(-1, 1, (1,))
SIDE = 16


def make_buffer(size, frames=3, side=SIDE, **kwargs):
    return FrameReplayBuffer(size, gym.spaces.Box(0, 255, (3 * frames, side, side), np.uint8), ACTIONS, "cpu", **kwargs)


def make_stack(env, episode, step, frames, blank):
    """Each frame's channels spell out its env, episode and step."""
    steps = range(step - frames + 1, step + 1)
    codes = [(0, 0, 0) if blank and t < 0 else (env + 1, episode, max(t, 0)) for t in steps]
    return np.broadcast_to(np.uint8(codes).reshape(-1, 1, 1), (3 * frames, SIDE, SIDE))


@given(
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=5),
    envs=st.integers(1, 3),
    frames=st.integers(2, 4),
    n_steps=st.integers(1, 4),
    steps=st.integers(5, 120),
    blank=st.booleans(),
)
def test_sampled_windows_match_env_and_stay_within_episode(lengths, envs, frames, n_steps, steps, blank):
    buffer = make_buffer(4 * envs * (frames + n_steps), frames, n_envs=envs, n_steps=n_steps, gamma=0.5, seed=0)

    def length(env, episode):
        return lengths[(env + episode) % len(lengths)]

    positions = [(env, 0, 0) for env in range(envs)]
    for _ in range(steps):
        next_positions = [(env, episode, step + 1) for env, episode, step in positions]
        done = np.array([step == length(env, episode) for env, episode, step in next_positions])
        before, after = (
            np.stack([make_stack(*position, frames, blank) for position in part])
            for part in (positions, next_positions)
        )
        times = np.array([step for *_, step in positions], float)
        infos = [{"TimeLimit.truncated": episode % 2 == 0} for _, episode, _ in positions]
        buffer.add(before, after, times[:, None], times + 1, done, infos)
        positions = [
            (env, episode + 1, 0) if done[env] else (env, episode, step) for env, episode, step in next_positions
        ]

    for stacks, *_, actions, task_return, discount, terminated in zip(*buffer.sample_transitions(64), strict=True):
        env, episode, step = (int(code) for code in stacks[0, -3:, 0, 0])
        end = min(step + n_steps, length(env - 1, episode))
        np.testing.assert_array_equal(stacks, [make_stack(env - 1, episode, t, frames, blank) for t in (step, end)])
        assert step < end and actions.flatten().tolist() == [t * (t < end) for t in range(step, step + n_steps)]
        assert task_return == sum(0.5**i * (step + i + 1) for i in range(end - step))
        assert discount == 0.5 ** (end - step)
        assert terminated == (end == length(env - 1, episode) and episode % 2 == 1)


@given(st.lists(st.integers(2, 8), min_size=1, max_size=4), st.integers(2, 4), st.integers(1, 3), st.booleans())
def test_expert_stacks_match_env_stacks(lengths, frames, gap, blank):
    episodes = [
        np.stack([make_stack(0, episode, step, 1, blank).transpose(1, 2, 0) for step in range(length)])
        for episode, length in enumerate(lengths)
    ]
    store = FrameStore.from_episodes(episodes, frames, blank, torch.device("cpu"))
    for pair in store.sample_pairs(40, gap, np.random.default_rng(0)).stacks:
        _, episode, step = (int(code) for code in pair[0, -3:, 0, 0])
        ends = (step, min(step + gap, lengths[episode] - 1))
        np.testing.assert_array_equal(pair, [make_stack(0, episode, t, frames, blank) for t in ends])


@given(st.integers(24, 400), st.lists(st.integers(4, 150), min_size=1, max_size=4), st.booleans())
def test_cached_inputs_match_stacks_after_slots_are_reused(capacity, step_counts, blank):
    def read_codes(pixels):
        return pixels[..., 0, 0].float()

    buffer, step = make_buffer(capacity, n_steps=2, seed=0), 0
    buffer.store.cached_inputs = CachedInputs(read_codes, read_codes)
    for step_count in step_counts:
        for _ in range(step_count):
            before, after = (make_stack(0, step // 7, step % 7 + offset, 3, blank)[None] for offset in (0, 1))
            buffer.add(before, after, np.zeros((1, 1)), [0], [step % 7 == 6], [{}])
            step += 1
        batch = buffer.sample_transitions(32)
        assert torch.equal(batch.flow, read_codes(batch.stacks)) and torch.equal(batch.features, batch.flow)


def test_add_in_mid_episode_stores_context_frames():
    buffer = make_buffer(100)
    for episode, step in ((0, 0), (1, 5)):
        before, after = (make_stack(0, episode, t, 3, False)[None] for t in (step, step + 1))
        buffer.add(before, after, np.zeros((1, 1)), [0], [False], [{}])
        buffer.truncate_episodes()
    assert buffer.size() == 2
    seen = {tuple(stack[2::3, 0, 0].tolist()) for stack in buffer.sample(50).observations}
    assert seen == {(0, 0, 0), (3, 4, 5)}


def test_memory_grows_by_one_frame_per_step():
    process, stack, frame_bytes = psutil.Process(), np.ones((1, 9, 64, 64), np.uint8), 3 * 64 * 64
    start = process.memory_info().rss
    buffer = make_buffer(50_000, side=64)
    assert process.memory_info().rss - start < 0.02 * 50_000 * frame_bytes
    for step in range(10_000):
        buffer.add(stack, stack, np.zeros((1, 1)), [0], [step % 100 == 99], [{}])
    assert process.memory_info().rss - start <= 1.1 * 10_000 * frame_bytes
    assert sum(array.nbytes for _, array in buffer.export_arrays()) <= 1.1 * 10_000 * frame_bytes


def test_oversized_buffer_error_suggests_size():
    with pytest.raises(MemoryError, match=r"Use buffer_size=\d+ or less"):
        make_buffer(10**11)


def test_add_rejects_non_sliding_stacks():
    before, after = (make_stack(0, 0, step, 3, False)[None] for step in (4, 6))
    with pytest.raises(ValueError, match="not a sliding stack"):
        make_buffer(100).add(before, after, np.zeros((1, 1)), [0], [False], [{}])
