"""The MuJoCo Warp backend: ray tracing on the CPU, with no system library."""

import copy
from collections.abc import Iterator

import mujoco
import mujoco_warp
import numpy as np
import warp
from claifo_sb3.wrappers.rendering.view import View, get_camera_pose, make_scene

# Resets move and resize things in the model itself, so these are copied for every frame.
_MODEL_FIELDS = ("geom_size", "geom_rgba", "mat_rgba")
_DATA_FIELDS = ("geom_xpos", "geom_xquat", "light_xpos", "light_xdir")
_SAMPLES_PER_AXIS = 2


def _make_proxy_model(camera_model: mujoco.MjModel, model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy of ``model`` whose camera fields, as Python reads them, are ``camera_model``'s."""
    fields = {
        name: getattr(camera_model, name) for name in dir(camera_model) if name.startswith("cam_") or name == "ncam"
    }
    proxy_model = mujoco.MjModel.__new__(type("ProxyModel", (mujoco.MjModel,), fields))
    proxy_model.__setstate__(model.__getstate__())
    return proxy_model


class WarpRenderer:
    def __init__(self, model: mujoco.MjModel, size: tuple[int, int], shadows: bool, antialias: bool = True) -> None:
        warp.config.log_level = warp.LOG_WARNING
        self._source, self._size, self._shadows = model, size, shadows
        self._scene, self._samples_per_axis = make_scene(model), _SAMPLES_PER_AXIS if antialias else 1
        self._is_stale, self._renders_segmentation = True, False

    def _build(self, view: View) -> None:
        model = copy.copy(self._source)
        # Warp refuses some physics settings, and is used here only to render.
        model.opt.noslip_iterations, model.opt.solver = 0, mujoco.mjtSolver.mjSOL_NEWTON
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        model.geom_margin[:] = model.pair_margin[:] = 0
        self._model = mujoco_warp.put_model(model)
        self._data = mujoco_warp.make_data(model)
        # Warp renders only through a model's cameras, and the view may be none of them. So another model supplies one.
        camera_model = mujoco.MjModel.from_xml_string(
            f'<mujoco><worldbody><camera fovy="{view.fovy}"/></worldbody></mujoco>'
        )
        for target, source in (
            (self._model, mujoco_warp.put_model(camera_model)),
            (self._data, mujoco_warp.make_data(camera_model)),
        ):
            vars(target).update({name: value for name, value in vars(source).items() if name.startswith("cam_")})
        self._context = mujoco_warp.create_render_context(
            _make_proxy_model(camera_model, model),
            cam_res=self._size[::-1],
            cam_active=[0],
            render_rgb=True,
            render_depth=False,
            render_seg=self._renders_segmentation,
            use_shadows=self._shadows,
            render_skybox=bool((model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX).any()),
            samples_per_pixel=self._samples_per_axis,
        )
        self._rgb = warp.zeros((1, *self._size), dtype=warp.vec3)
        # On the CPU, numpy() is a view of Warp's own memory.
        self._inputs = {name: getattr(self._model, name).numpy()[0] for name in _MODEL_FIELDS}
        self._inputs |= {name: getattr(self._data, name).numpy()[0] for name in (*_DATA_FIELDS, "cam_xpos", "cam_xmat")}
        self._is_stale = False

    def _get_camera_frame(self) -> tuple[np.ndarray, np.ndarray]:
        position, forward, up = get_camera_pose(self._scene)
        return position, np.column_stack([np.cross(forward, up), up, -forward])

    def render(self, data: mujoco.MjData, view: View) -> np.ndarray:
        view.update_scene(self._scene, data)
        position, axes = self._get_camera_frame()
        with warp.ScopedDevice("cpu"):
            if self._is_stale:
                self._build(view)
            for source, names in ((self._source, _MODEL_FIELDS), (data, _DATA_FIELDS)):
                for name in names:
                    self._inputs[name][:] = getattr(source, name)
            self._inputs["cam_xpos"][0], self._inputs["cam_xmat"][0] = position, axes
            mujoco_warp.refit_bvh(self._model, self._data, self._context)
            mujoco_warp.render(self._model, self._data, self._context)
            mujoco_warp.get_rgb(self._context, 0, self._rgb)
        frame = self._rgb.numpy()[0]
        for _, color, opacity in self._project_sites(data, view):
            frame += opacity[..., None] * (color - frame)
        return (255 * frame + 0.5).astype(np.uint8)

    def render_labels(self, data: mujoco.MjData, view: View) -> np.ndarray:
        if not self._renders_segmentation:
            self._is_stale = self._renders_segmentation = True
        self.render(data, view)
        with warp.ScopedDevice("cpu"):
            segmentation = warp.zeros((1, *self._size), dtype=warp.vec2i)
            mujoco_warp.get_segmentation(self._context, 0, segmentation)
        labels = segmentation.numpy()[0, ..., 0] + 1
        for site, _, opacity in self._project_sites(data, view):
            labels[opacity > 0] = 1 + self._source.ngeom + site
        return labels

    def _project_sites(self, data: mujoco.MjData, view: View) -> Iterator[tuple[int, list[float], np.ndarray]]:
        """The index, color and ``(H, W)`` opacity of each spherical site. Tasks mark goals so, and Warp omits them."""
        model, (height, width) = self._source, self._size
        position, axes = self._get_camera_frame()
        centers = (data.site_xpos - position) @ axes
        focal = height / 2 / np.tan(np.radians(view.fovy) / 2)
        is_visible = (model.site_group < 3) & (model.site_type == mujoco.mjtGeom.mjGEOM_SPHERE) & (centers[:, 2] < 0)
        for site in np.flatnonzero(is_visible):
            x, y, radius = np.array([*centers[site, :2], model.site_size[site, 0]]) * focal / -centers[site, 2]
            material = model.site_matid[site]
            *color, alpha = model.mat_rgba[material] if material >= 0 else model.site_rgba[site]
            if radius > 0.5 and alpha > 0:
                rows, columns = np.ogrid[:height, :width]
                distance = np.hypot(columns + 0.5 - width / 2 - x, height / 2 - rows - 0.5 - y)
                yield int(site), color, alpha * (radius + 0.5 - distance).clip(0, 1)

    def refresh(self) -> None:
        self._is_stale = True

    def close(self) -> None:
        """Warp's arrays are freed with this object."""
