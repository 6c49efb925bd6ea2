"""The expert's videos, from loading to batches in the agent's appearance."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.alignment import Alignment
from claifo_sb3.buffers.frame_store import FrameStore, StackPairs
from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.videos import ExpertVideos
from claifo_sb3.videos.env_loading import load_videos_for_env
from claifo_sb3.wrappers.images import convert_to_gray_rgb


class ExpertDataset:
    """Loads the videos for one env at once, so that invalid ones fail before any training.

    :param sources: By argument name: the expert's videos, then any videos of random behavior in the same appearance.
    """

    def __init__(self, sources: dict[str, Any], env: VecEnv) -> None:
        self.sources, self.env = sources, env
        self._is_grayscale = ObservationSpec.from_env(env).is_grayscale
        self._video_sets = [load_videos_for_env(source, env) for source in sources.values()]
        self.video_count, self.fingerprint = len(self.videos), self.videos.fingerprint()
        #: The aligned videos of each source, then the agent's random episodes if there are prior videos.
        self.stores: list[FrameStore] = []

    def _match_channels(self, frames: np.ndarray) -> np.ndarray:
        return convert_to_gray_rgb(frames) if self._is_grayscale else frames

    def is_loaded_from(self, sources: dict[str, Any], env: VecEnv) -> bool:
        return env is self.env and all(source is self.sources[name] for name, source in sources.items())

    def _get_video_sets(self) -> list[ExpertVideos]:
        """The unaligned videos, loaded again if :meth:`build_stores` has released them."""
        self._video_sets = self._video_sets or [
            load_videos_for_env(source, self.env) for source in self.sources.values()
        ]
        return self._video_sets

    @property
    def videos(self) -> ExpertVideos:
        """The expert's unaligned videos, at the env's frame size and step rate."""
        return self._get_video_sets()[0]

    def get_episodes(self) -> list[np.ndarray]:
        """The input of alignment: :attr:`videos`, in gray if the env is."""
        return [self._match_channels(episode) for episode in self.videos.episodes]

    def build_stores(
        self, replay: FrameReplayBuffer, alignment: Alignment | None, random: FrameStore, keep_videos: bool
    ) -> None:
        """Align the videos and stack them as the env stacks its frames.

        :param random: Episodes of the agent acting at random.
        :param keep_videos: Keep the unaligned videos in memory too, for another alignment.
        """

        def align(episode: np.ndarray) -> np.ndarray:
            episode = self._match_channels(episode)
            return episode if alignment is None else self._match_channels(alignment(episode))

        episode_lists = [list(videos.episodes) for videos in self._get_video_sets()]
        if alignment is not None:
            episode_lists[0] = [
                each for each in episode_lists[0] if not alignment.is_excluded(self._match_channels(each))
            ]
        self.stores = []
        if not keep_videos:
            self._video_sets = []
        layout = (replay.store.stack_size, replay.blank_padding, replay.device)
        stores = [FrameStore.consume_episodes(episodes, *layout, align) for episodes in episode_lists]
        self.stores = [*stores, random] if len(stores) > 1 else stores

    def sample_pairs(self, count: int, replay: FrameReplayBuffer, rng: np.random.Generator) -> list[StackPairs]:
        """A batch from each store, with the replay's window length and cached inputs."""
        for store in self.stores:
            store.cached_inputs = replay.store.cached_inputs
        return [store.sample_pairs(count, replay.n_steps, rng) for store in self.stores]
