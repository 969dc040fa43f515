"""Whether TensorFlow is installed. It is imported only in worker processes, whose logs are not shown."""

from importlib.util import find_spec

from harness.errors import missing_extra


def require_tensorflow(subject: object) -> None:
    if find_spec("tensorflow") is None:
        raise missing_extra(subject, "TensorFlow", "tensorflow")
