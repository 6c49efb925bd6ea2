"""The model card, in archives and as a file."""

import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from deployment_support import train_model
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from support import ALGORITHMS, ROOT, make_tiny_model, write_config

from claifo_sb3 import make_env, write_model_card
from claifo_sb3.cli import main

STORED = ROOT / "tests/stored"


def read_stored_card(path):
    return ModelCard(zipfile.Path(path, "README.md").read_text())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_saved_model_holds_card_with_env_spaces_settings_and_versions(algorithm, tmp_path):
    make_tiny_model(algorithm, gamma=0.75, tensorboard_log=tmp_path).save(tmp_path / "model.zip")
    card = read_stored_card(tmp_path / "model.zip")
    assert card.data.pipeline_tag == "reinforcement-learning" and not card.data.eval_results
    expected = [algorithm.__name__, "claifo/dot-reach-v0", "(9, 16, 16)", "Box(-1.0, 1.0, (2,)", "gamma=0.75"]
    for text in (*expected, "claifo-sb3 0.", f"Gymnasium {gym.__version__}", "No evaluation is recorded"):
        assert text in card.text
    assert tmp_path.name not in card.content


def test_saved_reward_model_holds_card(tmp_path):
    make_tiny_model().reward_model.save(tmp_path / "reward.zip")
    assert "discriminator_arch=[16]" in read_stored_card(tmp_path / "reward.zip").text


def test_card_labels_training_returns_and_prefers_given_returns(tmp_path):
    model = train_model("normalized")
    model.save(tmp_path / "model.zip")
    text = read_stored_card(tmp_path / "model.zip").text
    assert f"with exploration noise, returned {model.ep_info_buffer[0]['r']:.2f}" in text
    assert "VecNormalize: `sensors`" in text and "Env: `DotEnv`" in text
    card = ModelCard.load(write_model_card(tmp_path / "model", tmp_path / "README.md", returns=np.array([1.0, 3.0])))
    assert card.data.eval_results[0].metric_value == "2.00 +/- 1.00" and "exploration" not in card.text


def test_card_keeps_user_text_as_text_and_omits_directories(tmp_path):
    markup = "`` <img src=x> [link](y) **bold**\n---\n# Heading\n```"
    env = make_env("dot-reach")
    model = make_tiny_model(env=env)
    model.env_description["name"] = markup
    model.policy_kwargs = {markup: ["/home/alice/weights.pt", r"C:\Users\alice\b.pt", "f('~/alice/c.pt')", "org/name"]}
    model.save(tmp_path / "model")
    card = ModelCard.load(write_model_card(tmp_path / "model", tmp_path / "README.md", returns=[1]))
    assert card.data.eval_results[0].dataset_name == " ".join(markup.split())
    html = MarkdownIt().render(card.text)
    assert html.count("&lt;img src=x&gt; [link](y) **bold**") == 2 and html.count("<h1>") == 1
    assert not any(tag in html for tag in ("<img", "<a ", "<strong", "<hr"))
    assert "alice" not in card.content and all(text in card.text for text in ("weights.pt", "b.pt", "org/name"))


def test_card_of_stored_sample_uses_only_evaluation_at_its_step(tmp_path):
    result = json.loads((STORED / "v3/result.json").read_text())
    paths = {"model_path": STORED / "v3/model.zip", "result_path": tmp_path / "result.json"}
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert "No evaluation" in write_model_card(path=tmp_path / "other.md", **paths).read_text()
    result["evaluations"][0]["step"] = 80
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert "5 evaluation episodes: 0.20" in write_model_card(path=tmp_path / "same.md", **paths).read_text()


@pytest.mark.slow
def test_commands_with_run_directory_use_final_model_and_evaluation(in_tmp):
    main(["train", write_config("dot.yml", env_kwargs={"size": 20})])
    (result_path,) = in_tmp.rglob("result.json")
    command = ["card", str(result_path.parent), "--out", "shared/README.md"]
    main(command)
    card, final = ModelCard.load("shared/README.md"), json.loads(result_path.read_text())["final"]
    assert card.data.eval_results[0].metric_value.startswith(f"{final['return']:.2f}")
    assert "'size': 20" in card.text and "The expert's return" in card.text and str(in_tmp) not in card.content
    with pytest.raises(SystemExit, match="--overwrite"):
        main(command)
    with pytest.raises(SystemExit, match=r"ends in \.md"):
        main([*command[:-1], "shared", "--overwrite"])
    main(["export", str(result_path.parent), "--out", "shared/policy.pt2"])
    assert zipfile.is_zipfile("shared/policy.pt2")
