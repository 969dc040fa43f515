"""The TFLite libraries that run on the device, taken from their makers' AAR or from the user's own."""

import hashlib
import io
import re
import tempfile
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.devices.cache import cached
from harness.errors import InputError, LabError
from harness.files import read_bytes

GROUP = "org.tensorflow"
VERSION = "2.16.1"
MAX_AAR_BYTES = 512 << 20


@dataclass(frozen=True)
class Artifact:
    """An AAR on Maven Central, and the library to take from it."""

    name: str
    sha256: str
    library: str

    def __str__(self) -> str:
        return f"{GROUP}:{self.name}:{VERSION}"


TFLITE = Artifact(
    "tensorflow-lite", "34b065817e294e7dd3569504e8b9454938ceae453b6a459da54d5f6e45d3c94e", "libtensorflowlite_jni.so"
)
GPU = Artifact(
    "tensorflow-lite-gpu",
    "4440e44d295e0e13964d4fe9d9e8c3d2c3f870b92fcb7b945e45036acdfcd459",
    "libtensorflowlite_gpu_jni.so",
)


def tflite_library(abi: str, aar: Path | None = None) -> Path:
    return _library(TFLITE, abi, aar)


def gpu_library(abi: str, aar: Path | None = None, default_fits: bool = True) -> Path:
    """The GPU delegate that matches the runtime. With the user's AAR it is in that file, or in a GPU AAR beside it.

    `default_fits` says that the device can load the default one, and that its TFLite is of that release.
    """
    if not aar:
        return _library(GPU, abi, None)
    with suppress(InputError):
        return _library(GPU, abi, aar)
    # As Maven names them: litert-1.4.0.aar and litert-gpu-1.4.0.aar.
    beside = aar.with_name(re.sub(r"(-\d.*)?$", r"-gpu\g<0>", aar.stem, count=1) + aar.suffix)
    if beside.exists():
        return _library(GPU, abi, beside)
    if not default_fits:
        raise InputError(
            f"{aar}: it has no GPU delegate, and {GPU} needs TFLite {VERSION} and 4 KB pages. "
            f"Put the GPU AAR of the same release beside it, as {beside.name}."
        )
    return _library(GPU, abi, None)


def _library(artifact: Artifact, abi: str, aar: Path | None) -> Path:
    own = read_bytes(aar, MAX_AAR_BYTES) if aar else None

    def extract(folder: Path) -> None:
        archive = _download(artifact).read_bytes() if own is None else own
        (folder / artifact.library).write_bytes(_member(archive, f"jni/{abi}/{artifact.library}", aar or artifact))

    return cached(f"{artifact.name}-{abi}", [artifact.sha256 if own is None else own], extract) / artifact.library


def _member(archive: bytes, name: str, subject: object) -> bytes:
    advice = f"Give --runtime an AAR like {TFLITE}, or LiteRT 1.x's."
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as aar:
            size = aar.getinfo(name).file_size
            if size > MAX_AAR_BYTES:
                raise InputError(f"{subject}: {name} is larger than the limit of {MAX_AAR_BYTES >> 20} MiB. {advice}")
            with aar.open(name) as member:
                return member.read(size)
    except KeyError:
        raise InputError(f"{subject}: it has no {name}. {advice}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{subject}: not a readable AAR ({error}). {advice}") from None


def _download(artifact: Artifact) -> Path:
    def fetch(folder: Path) -> None:
        from jgo.maven import MavenContext

        advice = "Connect and run again, or get that AAR on another machine and pass --runtime FILE."
        with tempfile.TemporaryDirectory(dir=folder) as repository:
            component = MavenContext(repo_cache=Path(repository)).project(GROUP, artifact.name).at_version(VERSION)
            try:
                archive = component.artifact(packaging="aar").resolve().read_bytes()
            except (OSError, RuntimeError) as error:
                raise LabError(f"{artifact}: cannot download it ({type(error).__name__}). {advice}") from error
        if hashlib.sha256(archive).hexdigest() != artifact.sha256:
            raise LabError(f"{artifact}: the download does not have the SHA-256 {artifact.sha256}. {advice}")
        (folder / "download.aar").write_bytes(archive)

    return cached(artifact.name, [artifact.sha256], fetch) / "download.aar"
