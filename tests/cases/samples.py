"""Small models and zip tests, written by hand."""

import io
import tarfile
import zipfile

import numpy as np

from harness.cases.case import Recipe
from harness.cases.models import ModelFiles
from harness.cases.sources import recipes
from harness.errors import InputError
from harness.graph.model import DType, Graph, Model, Node, Signature, Tensor
from harness.graph.tflite_writer import write_tflite

SCRIPT = (
    'load_model: t.bin\nreshape { input: "2" input: "2" }\ninvoke { id: a input: "1,2" input: "3,4" output: "4,6" }'
)


def tensor(name, shape=(2,), dtype=DType.FLOAT32, **traits):
    return Tensor(name, DType(dtype), shape, **traits)


def constant(values, dtype=DType.INT32):
    array = np.array(values, DType(dtype).numpy)
    return tensor("constant", array.shape, dtype, data=array.tobytes())


def add_model(dtype=DType.FLOAT32, shape=(2,), **traits):
    """The signature lists its inputs in another order than the graph."""
    a, b, total = (tensor(name, shape, dtype, **traits) for name in ("a:0", "b:0", "sum:0"))
    signature = Signature("serving_default", 0, {"right": b, "left": a}, {"total": total})
    return Model([Graph([Node("ADD", [a, b], [total])], [a, b], [total])], [signature])


def zip_test(script=SCRIPT, model=None):
    return {"manifest.txt": "t\n", "t.bin": write_tflite(model or add_model()), "t_tests.txt": script}


def pack(path, files):
    """A folder, a zip or a tar, by the path's ending."""
    files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif path.suffix == ".tar":
        with tarfile.open(path, "w") as archive:
            for name, data in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def generate(text):
    """Stands in for a suite of one family."""
    labels = [f"fam/fam_n={n}" for n in range(3)]
    if text not in ("fam", "fam/*", *labels):
        raise InputError(f"{text}: no such family.")
    return [Recipe(label, None, label) for label in ([text] if text in labels else labels)]


def listed(path, include_disabled=False, shapes=None, convert=None):
    models = ModelFiles(0, shapes or {})
    return list(recipes(path, include_disabled=include_disabled, models=models, generate=generate, convert=convert))


def labels(path, **options):
    return [recipe.label for recipe in listed(path, **options)]


def load(path, **options):
    (recipe,) = listed(path, **options)
    return recipe.load()


def lists(arrays):
    return [array.tolist() for array in arrays]
