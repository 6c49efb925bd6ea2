"""Training a state expert to imitate a teacher by DAgger, as the bundled Adroit and Gymnasium networks were."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from claifo_sb3.envs import make_state_env
from claifo_sb3.envs.tasks import get_default_action_repeat
from claifo_sb3.experts.network import StateExpert
from claifo_sb3.wrappers import ActionRepeat

_HIDDEN_WIDTH, _BATCH_SIZE = 128, 256


def distill_expert(
    task: str,
    teacher: Callable[[np.ndarray], np.ndarray],
    rounds: int = 4,
    episodes: int = 60,
    updates: int = 3000,
    seed: int = 0,
) -> StateExpert:
    """The teacher acts in the first round and the student after that. The teacher labels every visited state.

    :param teacher: A function from the task's state to an action, which is clipped to -1..1.
    :param episodes: Episodes in each round.
    :param updates: Gradient steps in each round.
    """
    torch.manual_seed(seed)
    rng, repeat = np.random.default_rng(seed), get_default_action_repeat(task)
    env = ActionRepeat(make_state_env(task), repeat)
    state, _ = env.reset(seed=seed)
    linear = [
        nn.Linear(len(state), _HIDDEN_WIDTH),
        nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
        nn.Linear(_HIDDEN_WIDTH, len(teacher(state))),
    ]
    student = nn.Sequential(linear[0], nn.ReLU(), linear[1], nn.ReLU(), linear[2], nn.Tanh())
    optimizer = torch.optim.Adam(student.parameters(), fused=True)
    states, labels, actor = [], [], teacher
    for index in range(rounds):
        for _ in range(episodes):
            (state, _), done = env.reset(), False
            while not done:
                states.append(state)
                labels.append(teacher(state).clip(-1, 1))
                state, _, terminated, truncated, _ = env.step(actor(state) + rng.normal(0, 0.05, len(labels[-1])))
                done = terminated or truncated
        if index == 0:
            mean, scale = np.mean(states, 0), np.std(states, 0) + 1e-2
        inputs, targets = (torch.tensor(array).float() for array in ((states - mean) / scale, np.array(labels)))
        for step, batch in enumerate(torch.randint(len(inputs), (updates, _BATCH_SIZE))):
            optimizer.param_groups[0]["lr"] = 2e-3 * (1 - step / updates)
            optimizer.zero_grad()
            nn.functional.mse_loss(student(inputs[batch]), targets[batch]).backward()
            optimizer.step()
        (weight, bias), *rest = [(x.weight.numpy(force=True).copy(), x.bias.numpy(force=True).copy()) for x in linear]
        actor = expert = StateExpert([(weight / scale, bias - weight @ (mean / scale)), *rest], repeat)
    return expert
