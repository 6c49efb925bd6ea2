"""A visual mismatch in the simulator's scene."""

from typing import Any

import gymnasium as gym
from claifo_sb3.wrappers.appearance import Appearance, AppearanceLike
from claifo_sb3.wrappers.base import SeededWrapper
from claifo_sb3.wrappers.images import has_image
from claifo_sb3.wrappers.mujoco_render import MujocoRender, get_model_and_data
from claifo_sb3.wrappers.rendering.scene import Scene


class SceneAppearance(SeededWrapper):
    """Change the light, colors, textures and camera of a dm_control or Gymnasium MuJoCo env.

    Physics, rewards and the env's random generator are not affected. ``self.appearance`` is the current appearance.

    :param appearance: A preset's name, an :class:`Appearance` or a dict of its fields, fixed for the run.
        A list of those, or ``"random"``, is sampled at each reset, following the env's seed.
    """

    def __init__(self, env: gym.Env, appearance: AppearanceLike | list[AppearanceLike] = "stock") -> None:
        if not env.has_wrapper_attr("refresh_scene"):
            if has_image(env.observation_space):
                raise ValueError("This env already observes pixels. Put SceneAppearance inside the pixel wrapper.")
            env = MujocoRender(env)
        super().__init__(env, appearance=appearance)
        entries = appearance if isinstance(appearance, list | tuple) else [appearance]
        if not entries:
            raise ValueError("The appearance list is empty. Name at least one, such as 'stock'.")
        self._choices = [] if appearance == "random" else [Appearance.of(entry) for entry in entries]
        self._scene = Scene(get_model_and_data(env)[0])
        self.appearance = Appearance()
        self._check_appearances([choice for choice in self._choices if choice.get_changes()])

    def _check_appearances(self, appearances: list[Appearance]) -> None:
        """Raise now, not at a later reset, for an appearance that is invalid or invisible in this scene."""
        render = self.env.get_wrapper_attr("render_initial_pose")
        stock_frame = render() if appearances else None
        for appearance in appearances:
            self._set_appearance(appearance)
            if (render() == stock_frame).all():
                raise ValueError(
                    f"The appearance {appearance.get_changes()} changes nothing that this camera sees. Choose another."
                )

    def _set_appearance(self, appearance: Appearance) -> None:
        self._scene.apply(appearance)
        view = self.env.get_wrapper_attr("view")
        view.turn, view.tilt, view.zoom = appearance.camera_turn, appearance.camera_tilt, appearance.camera_zoom
        self.env.get_wrapper_attr("refresh_scene")()
        self.appearance = appearance

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._seed_rng(seed)
        if self._choices:
            appearance = self._choices[self.look_random.integers(len(self._choices))]
        else:
            appearance = self._scene.drop_missing_parts(Appearance.random(self.look_random))
        if appearance != self.appearance:
            self._set_appearance(appearance)
        result = self.env.reset(seed=seed, options=options)
        model, _ = get_model_and_data(self.env)
        if model is not self._scene.model:
            self._scene = Scene(model)
            self._set_appearance(appearance)
        return result
