"""Writing an appearance into a MuJoCo model. Only fields that rendering reads are changed."""

from dataclasses import replace

import mujoco
import numpy as np
from claifo_sb3.wrappers.appearance import Appearance, Color

_EDITED_FIELDS = ("mat_rgba", "geom_rgba", "light_diffuse", "light_poscom0", "tex_data")
_HEADLIGHT_FIELDS = ("ambient", "diffuse", "specular")
# Where the paper's Light setting puts a lamp that follows the robot, in the robot's frame.
_TRACKING_LAMP_POSITION = np.array([-0.028, -1.956, 1.327])


class Scene:
    """A model and its original colors, so that appearances replace one another and never compound."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self._original = {name: getattr(model, name).copy() for name in _EDITED_FIELDS}
        self._headlight = {name: getattr(model.vis.headlight, name).copy() for name in _HEADLIGHT_FIELDS}
        visible = model.geom_group < 3
        floor_names = np.isin(self._get_names("geom"), ("floor", "ground", "table"))
        self._floor = np.flatnonzero(visible & (floor_names | (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)))
        self._sky = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        # dm_control marks the robot with a material; elsewhere it is whatever can move.
        self_material = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_MATERIAL, "self")
        is_body = model.geom_matid == self_material if self_material >= 0 else model.body_weldid[model.geom_bodyid] > 0
        self._body = np.flatnonzero(visible & is_body)
        self._parts = {"body": self._body, "floor": self._floor, "sky": self._sky, "lamp": np.arange(model.nlight)}

    def drop_missing_parts(self, appearance: Appearance) -> Appearance:
        """``appearance`` without the parts that this scene lacks."""
        missing: dict = {part: None for part, members in self._parts.items() if not len(members)}
        return replace(appearance, **missing)

    def apply(self, appearance: Appearance) -> None:
        for name, values in self._original.items():
            getattr(self.model, name)[:] = values
        for name, values in self._headlight.items():
            getattr(self.model.vis.headlight, name)[:] = values
        for field in appearance.get_changes():
            part = field.removesuffix("_pattern")
            if part in self._parts and not len(self._parts[part]):
                raise self._make_missing_error(part)

        if appearance.light:
            self._set_light(appearance.light)
        if appearance.lamp is not None:
            self.model.light_diffuse[:] = appearance.lamp
        if appearance.body:
            self._set_color(self._body, appearance.body)
        if appearance.floor or appearance.floor_pattern:
            self._recolor_floor(appearance)
        if appearance.sky:
            self._recolor_sky(appearance.sky)
        for name, color in dict(appearance.colors).items():
            self._recolor_named(name, color)
        if appearance.repaint:
            old, new = appearance.repaint
            self._set_color(np.flatnonzero((self.model.geom_rgba[:, :3] == np.array(old[:3], np.float32)).all(1)), new)

    def _get_names(self, kind: str) -> list[str]:
        return [getattr(self.model, kind)(index).name for index in range(getattr(self.model, f"n{kind}"))]

    def _make_missing_error(self, name: str) -> ValueError:
        parts = ", ".join(part for part, members in self._parts.items() if len(members))
        named = {kind: ", ".join(filter(None, self._get_names(kind))) or "none" for kind in ("mat", "geom", "body")}
        return ValueError(
            f"This scene has no {name!r}. Its parts are: {parts}. For `colors`, it has materials: {named['mat']}; "
            f"geoms: {named['geom']}; bodies: {named['body']}."
        )

    def _set_light(self, delta: float) -> None:
        # The paper's formulas, taken relative to dm_control's stock headlight so that they suit any scene.
        headlight, gain = self.model.vis.headlight, (0.7 + 1.2 * delta) / 0.8
        headlight.ambient[:] *= (0.4 + 1.1 * delta) / 0.4
        headlight.diffuse[:] *= gain
        headlight.specular[:] += 0.1 + 1.05 * delta
        if not headlight.active:
            self.model.light_diffuse[:] *= gain
        tracking = self.model.light_mode == mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM
        self.model.light_poscom0[tracking] += _TRACKING_LAMP_POSITION - self.model.light_pos[tracking]

    def _set_color(self, geoms: np.ndarray, color: Color) -> None:
        # A geom's own color overrides its material's, and its own alpha keeps hidden geoms hidden.
        geoms = geoms[self.model.geom_rgba[geoms, 3] > 0]
        self.model.geom_rgba[geoms, : len(color)] = color
        materials = self.model.geom_matid[geoms]
        materials = materials[materials >= 0]
        others = np.delete(self.model.geom_matid, geoms)
        self.model.mat_rgba[np.setdiff1d(materials, others), : len(color)] = color

    def _recolor_named(self, name: str, color: Color) -> None:
        if name in self._get_names("mat"):
            self.model.mat(name).rgba[: len(color)] = color
            return
        if name in self._get_names("geom"):
            geoms = np.array([self.model.geom(name).id])
        elif name in self._get_names("body"):
            geoms = np.flatnonzero(self.model.geom_bodyid == self.model.body(name).id)
        else:
            raise self._make_missing_error(name)
        self._set_color(geoms, color)

    def _get_texels(self, texture: int) -> np.ndarray:
        model = self.model
        shape = (model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture])
        start = model.tex_adr[texture]
        return model.tex_data[start : start + np.prod(shape)].reshape(shape)[..., :3]

    def _recolor_sky(self, colors: tuple[Color, Color]) -> None:
        texels = self._get_texels(int(self._sky[0]))
        brightness = _compute_brightness(texels)
        stars = brightness == 3 * 255
        texels[:] = _blend_colors(brightness, colors[1], colors[0], brightness.max(where=~stars, initial=0))
        if not stars.all():
            texels[stars] = 255

    def _recolor_floor(self, appearance: Appearance) -> None:
        materials = self.model.geom_matid[self._floor]
        textures = self.model.mat_texid[materials[materials >= 0], mujoco.mjtTextureRole.mjTEXROLE_RGB]
        if not (textures >= 0).any():
            if appearance.floor is None or appearance.floor_pattern:
                raise self._make_missing_error("floor texture")
            self._set_color(self._floor, appearance.floor[0])
        for texture in np.unique(textures[textures >= 0]):
            texels = self._get_texels(texture)
            brightness, flat = _compute_brightness(texels), texels.reshape(-1, 3) / 255
            dark, bright = appearance.floor or (tuple(flat[brightness.argmin()]), tuple(flat[brightness.argmax()]))
            if appearance.floor_pattern:
                brightness = _make_pattern(appearance.floor_pattern, *brightness.shape)
            texels[:] = _blend_colors(brightness, dark, bright, brightness.max())


def _compute_brightness(texels: np.ndarray) -> np.ndarray:
    return texels[..., 0].astype(np.uint16) + texels[..., 1] + texels[..., 2]


def _blend_colors(brightness: np.ndarray, dark: Color, bright: Color, highest: int) -> np.ndarray:
    """Map the lowest brightness to ``dark`` and ``highest`` to ``bright``."""
    lowest = int(brightness.min())
    weight = ((np.arange(3 * 255 + 1) - lowest) / max(int(highest) - lowest, 1)).clip(0, 1)[:, None]
    return np.uint8(255 * ((1 - weight) * dark[:3] + weight * bright[:3])).take(brightness, axis=0)


def _make_pattern(name: str, height: int, width: int) -> np.ndarray:
    row, column = np.indices((height, width)) * 8 // np.array([height, width])[:, None, None]
    patterns = {
        "checker": (row // 2 + column // 2) % 2,
        "stripes": column // 2 % 2,
        "noise": np.random.default_rng(0).integers(256, size=(8, 8))[row, column],
        "plain": 0 * row,
    }
    return patterns[name]
