"""SavedModel folders and `.keras` files, through TensorFlow's converter."""

import atexit
import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

from harness.errors import InputError, missing_extra
from harness.workers.pool import Failure, Workers

TIMEOUT = 1800.0
_MESSAGE_LENGTH = 600


def require_tensorflow(subject: object) -> None:
    """Does not import it: only worker processes do, since their logs are not shown."""
    if find_spec("tensorflow") is None:
        raise missing_extra(subject, "TensorFlow", "tensorflow")


def convert(path: Path) -> Path:
    """The model as a TFLite file, which lasts as long as this process."""
    if not path.exists():
        raise InputError(f"{path}: No such file or directory. Check the path.")
    require_tensorflow(path)
    folder = Path(tempfile.mkdtemp(prefix="nnapi-harness-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    out = folder / "converted.tflite"
    with Workers(1, TIMEOUT) as workers:
        (failure,) = workers.map(_convert, [(path.absolute(), out)])
    if isinstance(failure, Failure):
        raise InputError(
            f"{path}: TensorFlow cannot convert it ({brief(failure.message)}). "
            "Convert it yourself, and give the .tflite file."
        )
    return out


def brief(message: str) -> str:
    """The converter puts Python stacks before the error, and a dump of the graph after it."""
    errors = [line.partition("error: ")[2] for line in message.splitlines() if "error: " in line]
    return " ".join((errors[0] if errors else message).split())[:_MESSAGE_LENGTH]


def _convert(paths: tuple[Path, Path]) -> None:
    source, out = paths
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import tensorflow as tf

    if source.is_dir():
        converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
    else:
        import keras

        # Safe mode refuses Lambda layers, whose code would run as the file is loaded.
        model = keras.saving.load_model(source, compile=False, safe_mode=True)
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
    out.write_bytes(converter.convert())
