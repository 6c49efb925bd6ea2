"""Exported files against ``predict``."""

import json
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from deployment_support import iterate_steps, predict_actions, train_model
from stable_baselines3 import PPO
from support import ALGORITHMS, ROOT, flatten_weights, make_tiny_model, run_python

from claifo_sb3 import CameraPolicy, CLAIfO, export_policy, make_env
from claifo_sb3.cli import main
from claifo_sb3.deployment.loading import load_model
from claifo_sb3.deployment.network import PolicyNetwork

STORED = ROOT / "tests/stored"
CASES = ["rgb", "large", "normalized", "goal", "pretrained", "vec_frame_stack", "gymnasium_stack"]
BATCH_SIZES = (1, 2, 7)
#: Runs each exported file in a process that cannot import this package, nor torch for ONNX.
RUNNER = """
import pickle, sys
suffix = sys.argv[1]
sys.modules.update(dict.fromkeys(["claifo_sb3", "stable_baselines3", "gymnasium", *["torch"] * (suffix == ".onnx")]))
results = {}
for case, batches in pickle.load(open("inputs.pkl", "rb")).items():
    if suffix == ".onnx":
        import onnxruntime
        session = onnxruntime.InferenceSession(case + suffix)
        feeds = [batch if isinstance(batch, dict) else {"pixels": batch} for batch in batches]
        results[case] = [session.run(["actions"], feed)[0] for feed in feeds]
    else:
        import torch
        module = torch.export.load(case + suffix).module()
        def convert(batch):
            if isinstance(batch, dict):
                return {key: torch.from_numpy(batch[key]) for key in reversed(batch)}
            return torch.from_numpy(batch)
        results[case] = [module(convert(batch)).numpy() for batch in batches]
pickle.dump(results, open("outputs.pkl", "wb"))
"""


@pytest.mark.slow
@pytest.mark.usefixtures("brief_alignment")
@pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
def test_export_includes_color_moments_and_the_cloned_network(suffix, tmp_path):
    model = make_tiny_model(augmentation="auto").learn(48)
    assert model.policy.encoder.moments.gain.all() and model.policy.actor.weight1[1].any()
    observations = np.stack([make_env("dot-reach").reset(seed=seed)[0] for seed in range(3)])
    export_policy(model, tmp_path / f"case{suffix}")
    (tmp_path / "inputs.pkl").write_bytes(pickle.dumps({"case": [observations]}))
    subprocess.run([sys.executable, "-I", "-c", RUNNER, suffix], cwd=tmp_path, check=True, timeout=600)
    (actions,) = pickle.loads((tmp_path / "outputs.pkl").read_bytes())["case"]
    np.testing.assert_allclose(actions, model.predict(observations)[0], atol=1e-4, rtol=0)


def collect_observations(case, count):
    steps = [observations for _, observations, _ in iterate_steps(case, count)]
    if isinstance(steps[0], dict):
        return {key: np.concatenate([step[key] for step in steps]) for key in steps[0]}
    return np.concatenate(steps)


@pytest.fixture(scope="module", params=[".pt2", ".onnx"])
def exports(request, tmp_path_factory):
    """Each case's file, input batches, and the actions that another process computed."""
    directory, suffix = tmp_path_factory.mktemp("exports"), request.param
    paths = {case: export_policy(train_model(case), directory / f"{case}{suffix}") for case in CASES}
    inputs = {case: [collect_observations(case, size) for size in BATCH_SIZES] for case in CASES}
    (directory / "inputs.pkl").write_bytes(pickle.dumps(inputs))
    subprocess.run([sys.executable, "-I", "-c", RUNNER, suffix], cwd=directory, check=True, timeout=600)
    return paths, inputs, pickle.loads((directory / "outputs.pkl").read_bytes())


@pytest.mark.slow
def test_export_in_fresh_process_matches_predict(exports):
    _, inputs, outputs = exports
    for case in CASES:
        model = train_model(case)
        for batch, actions in zip(inputs[case], outputs[case], strict=True):
            np.testing.assert_allclose(actions, predict_actions(model, batch), atol=1e-4, rtol=0, err_msg=case)
            assert all(map(model.action_space.contains, actions))
        assert np.ptp(outputs[case][-1], axis=0).min() > 1e-2, case


@pytest.mark.slow
def test_export_holds_no_absolute_path_or_critic(exports):
    for path in exports[0].values():
        content = path.read_bytes()
        if path.suffix == ".pt2":
            with zipfile.ZipFile(path) as archive:
                content += b"".join(map(archive.read, archive.namelist()))
        for text in (ROOT, path.parent, sys.prefix, "site-packages", '.py"', "critic"):
            assert os.fsencode(text) not in content


@pytest.mark.slow
def test_camera_policy_from_export_matches_predict(exports):
    for case in ("normalized", "vec_frame_stack"):
        policy = CameraPolicy(exports[0][case])
        for env, observations, _ in iterate_steps(case, 5):
            action = policy.predict(env.render(), observations["sensors"][0] if case == "normalized" else None)
            np.testing.assert_allclose(action, predict_actions(train_model(case), observations)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_load_model_uses_class_that_archive_names(algorithm, tmp_path):
    model, observations = make_tiny_model(algorithm), collect_observations("rgb", 3)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert type(loaded) is algorithm
    actions = PolicyNetwork(loaded)(torch.from_numpy(observations))
    np.testing.assert_allclose(actions, model.predict(observations)[0], atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["v1/model.zip", "v2/checkpoint.zip", "v3/model.zip"])
def test_export_command_with_stored_sample_gives_recorded_actions(sample, tmp_path):
    main(["export", str(STORED / sample), "--out", str(tmp_path / "policy.pt2")])
    observations = np.stack([make_env("dot-reach").reset(seed=seed)[0] for seed in range(4)])
    actions = torch.export.load(tmp_path / "policy.pt2").module()(torch.from_numpy(observations))
    expected = json.loads((STORED / sample).with_name("expected.json").read_text())["actions"]
    np.testing.assert_allclose(actions, expected, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_export_command_imports_custom_objects_and_overwrites_only_on_request(tmp_path):
    train_model("pretrained").save(tmp_path / "model")
    (output := tmp_path / "policy.pt2").write_text("earlier")
    command = ["export", str(tmp_path / "model"), "--out", str(output)]
    with pytest.raises(SystemExit, match="--overwrite"):
        main(command)
    with pytest.raises(SystemExit, match="make_backbone"):
        main([*command, "--overwrite"])
    with pytest.raises(SystemExit, match="MODULE:NAME"):
        main([*command, "--overwrite", "--custom-objects", "deployment_support:missing"])
    assert output.read_text() == "earlier"
    main([*command, "--overwrite", "--custom-objects", "deployment_support:make_backbone"])
    assert zipfile.is_zipfile(output)


def test_network_with_saturated_actor_stays_within_bounds():
    model = train_model("normalized")
    network, observations = PolicyNetwork(model), collect_observations("normalized", 1)
    for sign, bound in ((1, model.action_space.high), (-1, model.action_space.low)):
        network.policy.averaged[-1].bias1.fill_(100 * sign)
        action = network({key: torch.from_numpy(values) for key, values in observations.items()})[0].numpy()
        assert model.action_space.contains(action) and np.allclose(action, bound)


def test_network_shares_no_tensor_with_model():
    model = train_model("pretrained")
    before = flatten_weights(model)
    for parameter in PolicyNetwork(model).parameters():
        parameter.zero_()
    assert torch.equal(flatten_weights(model), before) and model.policy.actor.weight0.requires_grad


def test_load_model_with_subclass_needs_custom_objects(tmp_path):
    subclass = type("Tuned", (CLAIfO,), {})
    make_tiny_model(subclass).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"holds a Tuned.*custom_objects"):
        load_model(tmp_path / "model")
    assert type(load_model(tmp_path / "model", {"Tuned": subclass})) is subclass


def test_export_with_invalid_input_names_cause_and_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"\.pt2 or \.onnx"):
        export_policy(STORED / "v3/model.zip", tmp_path / "policy.pt")
    with pytest.raises(ValueError, match="holds a RewardModel"):
        export_policy(STORED / "v3/reward.zip", tmp_path / "policy.pt2")
    with pytest.raises(FileNotFoundError, match="no file"):
        export_policy(tmp_path / "missing", tmp_path / "policy.pt2")
    with pytest.raises(TypeError, match="not PPO"):
        export_policy(PPO("MlpPolicy", "Pendulum-v1", device="cpu"), tmp_path / "policy.pt2")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_export_without_onnx_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ModuleNotFoundError, match="`onnx` extra"):
        export_policy(train_model("rgb"), tmp_path / "policy.onnx")


@pytest.mark.slow
def test_help_does_not_import_torch():
    run_python(
        "import contextlib, sys\nfrom claifo_sb3.cli import main\nfor command in ('export', 'card'):\n"
        "    with contextlib.suppress(SystemExit): main([command, '--help'])\nassert 'torch' not in sys.modules"
    )
