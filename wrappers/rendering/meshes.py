"""Mesh and plane simplification for small frames. Software OpenGL's cost is proportional to the triangle count."""

import fast_simplification
import mujoco
import numpy as np
from claifo_sb3.wrappers.rendering.view import View, get_camera_pose, make_initial_data, make_scene

_TRIANGLES_PER_PIXEL = 2
# Past this total, large meshes are limited by their extent, which bounds the error of a smooth surface too.
_MAX_TRIANGLES_PER_FRAME_PIXEL = 4
_TRIANGLES_PER_PIXEL_OF_EXTENT = 20
_MIN_TRIANGLES = 48
_CELLS_PER_CAMERA_DISTANCE = 4


def coarsen_planes(model: mujoco.MjModel, view: View) -> None:
    """Enlarge the grid cells of the planes of ``model``, a copy for rendering.

    A plane is lit at its grid's vertices, up to 200 a side. Only a light with a position needs that many.
    """
    if (model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL).all():
        is_finite_plane = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & model.geom_size[:, :2].all(1)
        spacing = model.geom_size[is_finite_plane, 2]
        model.geom_size[is_finite_plane, 2] = np.maximum(spacing, view.camera.distance / _CELLS_PER_CAMERA_DISTANCE)


def simplify_meshes(model: mujoco.MjModel, view: View, height: int) -> None:
    """Overwrite the meshes of ``model``, a copy for rendering, with ones as fine as the view's pixels."""
    if not model.nmesh:
        return
    initial_data, scene = make_initial_data(view.model), make_scene(view.model)
    view.update_scene(scene, initial_data)
    # Any mesh may come as close as the nearest one starts, or as the camera's subject.
    is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
    offsets = initial_data.geom_xpos[is_mesh] - get_camera_pose(scene)[0]
    distances = np.linalg.norm(offsets, axis=1) - model.geom_rbound[is_mesh]
    pixel_size = 2 * np.tan(np.radians(view.fovy) / 2) * distances.min(initial=view.camera.distance) / height
    if pixel_size <= 0:
        return
    mesh_ids = np.flatnonzero(model.mesh_texcoordadr < 0).tolist()  # simplification loses texture coordinates
    doubled_areas = [np.linalg.norm(_compute_face_normals(*_get_mesh(model, i)), axis=1).sum() for i in mesh_ids]
    areas = np.array(doubled_areas) / 2 / pixel_size**2
    target_counts = np.minimum(_TRIANGLES_PER_PIXEL * areas, model.mesh_facenum[mesh_ids])
    if target_counts.sum() > _MAX_TRIANGLES_PER_FRAME_PIXEL * height**2:
        target_counts = np.minimum(target_counts, _TRIANGLES_PER_PIXEL_OF_EXTENT * np.sqrt(areas))
    for mesh_id, target_count in zip(mesh_ids, target_counts, strict=True):
        _simplify_mesh(model, mesh_id, pixel_size, max(int(target_count), _MIN_TRIANGLES))


def _get_mesh(model: mujoco.MjModel, mesh_id: int) -> tuple[np.ndarray, np.ndarray]:
    """Writable views of a mesh's vertices and faces."""
    vertices = model.mesh_vert[model.mesh_vertadr[mesh_id] :][: model.mesh_vertnum[mesh_id]]
    return vertices, model.mesh_face[model.mesh_faceadr[mesh_id] :][: model.mesh_facenum[mesh_id]]


def _compute_face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's normal, with a length of twice its area."""
    first, second, third = vertices[faces.T]
    return np.cross(second - first, third - first)


def _simplify_mesh(model: mujoco.MjModel, mesh_id: int, pixel_size: float, target_count: int) -> None:
    vertices, faces = _get_mesh(model, mesh_id)
    if target_count >= len(faces):
        return
    normals = model.mesh_normal[model.mesh_normaladr[mesh_id] :][: model.mesh_normalnum[mesh_id]]
    normal_indices = model.mesh_facenormal[model.mesh_faceadr[mesh_id] :]
    points = vertices / np.float64(pixel_size)  # the simplifier's tolerances are absolute
    points, new_faces = fast_simplification.simplify(points, faces, target_count=target_count)
    face_count = len(new_faces)
    if not 0 < face_count <= len(normals):  # each face needs its own normal
        return
    new_normals = _compute_face_normals(points, new_faces)
    vertices[: len(points)], faces[:face_count] = points * pixel_size, new_faces
    normals[:face_count] = new_normals / np.linalg.norm(new_normals, axis=1, keepdims=True).clip(1e-12)
    normal_indices[:face_count] = np.arange(face_count)[:, None]
    model.mesh_facenum[mesh_id] = face_count
