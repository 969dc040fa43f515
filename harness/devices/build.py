"""Builds the runner for Android with no NDK. `python -m harness.devices.build` builds it for every ABI."""

from pathlib import Path

from harness.devices.cache import cached
from harness.devices.toolchain import COMPILER_HEADERS, zig
from harness.files import shipped

ABIS = {
    "arm64-v8a": ("aarch64-linux-android27", "/system/bin/linker64"),
    "armeabi-v7a": ("armv7a-linux-androideabi27", "/system/bin/linker"),
    "x86_64": ("x86_64-linux-android27", "/system/bin/linker64"),
}
"""The compiler's target and the device's loader, best first."""

_COMPILE = ["-std=gnu11", "-O2", "-ffreestanding", "-fPIC", "-fno-stack-protector", "-Wall", "-Wextra", "-Werror"]
_LINK = ["-pie", "-z", "now", "-z", "max-page-size=16384", "--hash-style=both", "--unresolved-symbols=ignore-all"]
_SYSTEM_LIBRARIES = ["libc.so", "libdl.so"]


def runner_binary(abi: str) -> Path:
    files = sorted((shipped("device") / "runner").glob("*.[ch]"))
    sources = [file for file in files if file.suffix == ".c"]
    target, loader = ABIS[abi]

    def build(folder: Path) -> None:
        (folder / "empty.c").touch()
        zig(
            "clang",
            f"--target={target}",
            *_COMPILE,
            "-isystem",
            COMPILER_HEADERS,
            "-c",
            "empty.c",
            *sources,
            cwd=folder,
        )
        # Empty stand-ins only name the libraries: the device's loader finds the symbols.
        for library in _SYSTEM_LIBRARIES:
            zig("ld.lld", "-shared", "-soname", library, "empty.o", "-o", library, cwd=folder)
        objects = [f"{source.stem}.o" for source in sources]
        zig("ld.lld", *_LINK, "-dynamic-linker", loader, *objects, *_SYSTEM_LIBRARIES, "-o", "runner", cwd=folder)
        for by_product in ("empty.c", "empty.o", *objects, *_SYSTEM_LIBRARIES):
            (folder / by_product).unlink()

    return cached(f"runner-{abi}", [Path(__file__), *files], build) / "runner"


if __name__ == "__main__":
    for name in ABIS:
        print(runner_binary(name))
