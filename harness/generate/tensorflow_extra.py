"""Whether TensorFlow is installed. It is imported only in worker processes, whose logs are not shown."""

from importlib.util import find_spec

from harness.errors import InputError


def require_tensorflow(subject: object) -> None:
    if find_spec("tensorflow") is None:
        raise InputError(
            f"{subject}: this needs TensorFlow, which is not installed. Run: pip install 'nnapi-harness[tensorflow]'"
        )
