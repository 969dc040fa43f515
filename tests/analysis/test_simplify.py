import json
import zipfile

import pytest

from harness.analysis import simplify as module
from harness.analysis.simplify import simplify
from harness.errors import InputError
from harness.graph.loading import load_model
from harness.graph.model import Signature
from harness.graph.tflite_writer import write_tflite
from tests.graphs import transposes
from tests.support import cli


def save(folder, first="ABS"):
    model = transposes(f"n={first}(x) a=TRANSPOSE(n) b=TRANSPOSE(a) c=TRANSPOSE(b)", **dict.fromkeys("abc", (1, 2, 0)))
    model.signatures = [Signature("serve", 0, {"in": model.main.inputs[0]}, {"out": model.main.outputs[0]})]
    model.main.nodes[0].custom_options = None if first.isupper() else b""
    (folder / "in.tflite").write_bytes(write_tflite(model))
    return folder / "in.tflite", folder / "out.tflite"


def test_the_command_keeps_the_signature_and_the_attached_files(tmp_path):
    source, out = save(tmp_path)
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat")
    result = json.loads(cli("simplify", source, "--out", out, "--json").stdout)
    assert (result["nodes_before"], result["nodes_after"], result["checked"]) == (4, 1, True)
    model = load_model(out)
    assert [tensor.name for tensor in model.main.tensors()] == ["x", "c"]
    assert model.signatures[0].outputs == {"out": model.main.outputs[0]}
    assert zipfile.Path(out, "labels.txt").read_text() == "cat"


def test_a_wrong_rewrite_is_not_written(tmp_path, monkeypatch):
    def spoil(model):
        model.main.nodes[0].op = "NEG"
        return 1

    monkeypatch.setattr(module, "fuse_transposes", spoil)
    source, out = save(tmp_path)
    with pytest.raises(InputError, match="gives other outputs"):
        simplify(source, out)
    assert not out.exists()


def test_a_model_that_cannot_be_checked_is_written_only_on_request(tmp_path):
    source, out = save(tmp_path, "Mine")
    with pytest.raises(InputError, match=r"custom operator Mine.*--no-check"):
        simplify(source, out)
    assert not out.exists()
    assert simplify(source, out, check=False).nodes_after == 1


def test_a_model_with_nothing_to_fuse_is_copied_exactly(data, tmp_path):
    source = data / "models/litert/with_metadata.bin"
    assert [simplify(source, tmp_path / "out").rewrites for _ in range(2)] == [0, 0]
    assert (tmp_path / "out").read_bytes() == source.read_bytes()


def test_an_earlier_result_or_an_empty_file_is_replaced(tmp_path):
    source, out = save(tmp_path)
    out.touch()
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat")
    simplify(source, out, check=False)
    simplify(save(tmp_path, "NEG")[0], out, check=False)
    assert [node.op for node in load_model(out).nodes()] == ["NEG"]


def test_someone_elses_file_is_not_replaced(data, tmp_path):
    source, out = save(tmp_path)
    for content in (b"notes", (data / "models/litert/with_metadata.bin").read_bytes()):
        out.write_bytes(content)
        with pytest.raises(InputError, match="would be replaced"):
            simplify(source, out)
        assert out.read_bytes() == content


def test_a_signature_that_names_a_fused_tensor_is_refused(tmp_path):
    source, out = save(tmp_path)
    model = load_model(source)
    model.signatures[0].outputs["inner"] = model.main.nodes[1].outputs[0]
    source.write_bytes(write_tflite(model))
    with pytest.raises(InputError, match="signature 'serve'"):
        simplify(source, out)


def test_the_original_is_never_overwritten(tmp_path):
    source, _ = save(tmp_path)
    with pytest.raises(InputError, match="the model itself"):
        simplify(source, source)
