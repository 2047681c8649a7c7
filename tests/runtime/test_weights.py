"""Which file a local name means, and what is known of it before it loads."""

import pickle
import random

import gguf
import huggingface_hub
import pytest

import metareason as mr
from metareason.runtime.models import convert, weights
from metareason.runtime.models.local import SMOLLM3_TEMPLATE, is_local, open_local
from metareason.runtime.models.metadata import read_metadata

PUBLISHED, CHECKPOINT = "ggml-org/SmolLM3-3B-GGUF", "HuggingFaceTB/SmolLM3-3B"


class Hub:
    """A model hub that supplies only the repositories in `open`."""

    def __init__(self, folder):
        self.folder, self.open, self.asked = folder, set(), []

    def download(self, repo, file):
        self.asked.append(repo)
        if repo not in self.open:
            raise OSError("403 Forbidden")
        path = self.folder / repo / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("GGUF")
        return str(path)

    def cached(self, repo, file):
        path = self.folder / repo / file
        return str(path) if path.exists() else None


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", hub.cached)
    monkeypatch.setattr(weights, "user_cache_path", lambda *name, **options: tmp_path)
    monkeypatch.setattr(convert, "convert", lambda files, target: target.write_text("GGUF"))
    return hub


def write_gguf(path, architecture, context=4096):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_token_list(["a", "b"])
    writer.add_token_types([1, 1])
    writer.add_context_length(context)
    writer.add_chat_template("its own")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_local_is_the_published_file_and_asks_the_hub_once(hub):
    hub.open = {PUBLISHED, CHECKPOINT}
    assert mr.lm().model == mr.lm("local/smollm3-3b").model == "local/SmolLM3-Q4_K_M" and hub.asked == [PUBLISHED]


def test_local_stays_with_its_conversion(hub):
    hub.open = {CHECKPOINT}
    assert mr.lm().model == "local/SmolLM3-3B-Q4_0"
    hub.open, hub.asked = {PUBLISHED, CHECKPOINT}, []
    assert mr.lm().model == "local/SmolLM3-3B-Q4_0" and not hub.asked


def test_a_hub_that_is_down_is_reported_and_no_other_model_stands_in(hub):
    (hub.folder / "SmolLM2-1.7B-Instruct-Q4_0.gguf").write_text("GGUF")
    with pytest.raises(mr.RunStopped, match=r"Could not get.*SmolLM3.*GGUF file"):
        mr.lm()
    hub.open = {PUBLISHED}
    assert mr.lm().model == "local/SmolLM3-Q4_K_M"


@pytest.mark.parametrize(
    ("name", "repo", "shown"),
    [
        ("local/granite-4.2-3b", "ibm-granite/granite-4.2-3b-GGUF", "local/granite-4.2-3b-Q4_K_M"),
        ("local/SmolLM2-1.7B", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "local/SmolLM2-1.7B-Instruct-Q4_0"),
        ("local/smollm2-360m", "HuggingFaceTB/SmolLM2-360M-Instruct", "local/SmolLM2-360M-Instruct-Q4_0"),
        ("local/hf:Some/Repo-GGUF/q8/Mine-Q8_0.gguf", "Some/Repo-GGUF", "local/Mine-Q8_0"),
    ],
)
def test_each_name_fetches_its_weights(hub, name, repo, shown):
    hub.open = {repo}
    assert mr.lm(name).model == shown


@pytest.mark.parametrize("address", ["", "some/repo", "repo/a.gguf", "some/repo/README.md", "some//a.gguf"])
def test_a_bad_hub_address_is_refused_without_asking(hub, address):
    with pytest.raises(mr.InputError, match="OWNER/REPOSITORY/FILE"):
        open_local(f"local/hf:{address}")
    assert not hub.asked


def test_a_users_file_must_be_gguf_and_names_the_model(tmp_path):
    file = tmp_path / "mine.gguf"
    file.write_text("<html>")
    with pytest.raises(mr.InputError, match="not a GGUF file"):
        mr.lm(str(file))
    file.write_text("GGUF")
    assert mr.lm(str(file)).model == "local/mine"


def test_the_record_comes_from_the_file_and_can_be_pickled(tmp_path):
    model = open_local(str(write_gguf(tmp_path / "a.gguf", "qwen3")))
    assert (model.family, model.context, model.template) == ("qwen3", 4096, "its own")
    assert pickle.loads(pickle.dumps(model)) == model
    smol = open_local(str(write_gguf(tmp_path / "b.gguf", "smollm3", 65536)))
    assert (smol.context, smol.template) == (24576, SMOLLM3_TEMPLATE)


def test_two_files_of_one_name_and_size_are_told_apart(tmp_path):
    file = tmp_path / "a.gguf"
    assert (
        open_local(str(write_gguf(file, "llama", 1))).identity != open_local(str(write_gguf(file, "llama", 2))).identity
    )


def test_damaged_metadata_never_raises(tmp_path):
    whole, rng = write_gguf(tmp_path / "a.gguf", "llama").read_bytes(), random.Random(0)
    for _ in range(300):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.randrange(5, len(whole))])])
        damaged[rng.randrange(4, len(damaged))] = rng.randrange(256)
        (tmp_path / "b.gguf").write_bytes(damaged)
        assert isinstance(read_metadata(tmp_path / "b.gguf"), dict)


def test_a_folder_is_a_model_only_if_it_holds_one_or_is_written_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "openai/gpt-5").mkdir(parents=True)
    (tmp_path / "export").mkdir()
    (tmp_path / "export/openvino_model.xml").touch()
    assert not is_local("openai/gpt-5") and not is_local("qwen3:8b")
    assert all(map(is_local, ["export", "./missing", "~/models/a", "a.GGUF", "local", "local/hf:a/b/c.gguf"]))
