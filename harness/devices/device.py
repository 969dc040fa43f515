"""A device that executes cases, whatever its transport."""

from __future__ import annotations

import posixpath
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from harness.cases.case import Case
from harness.cases.execution import Ending, Execution
from harness.delegates import Delegate, check_settings
from harness.devices import checks
from harness.devices.batch import compiles_twice, write_batch
from harness.devices.build import runner_binary
from harness.devices.company import Company, Share, Turn
from harness.devices.discovery import connect
from harness.devices.external import describe_libraries
from harness.devices.lock import lock_device
from harness.devices.probes import probes, ran_delegated
from harness.devices.runner import BROKEN, FalseStart, Ready, Refused, Runner, last_of
from harness.devices.runtime import VERSION, gpu_library, tflite_library
from harness.devices.transport import Capacity, Health, Transport
from harness.errors import DeviceLost, InputError, LabError, LostMidCase
from harness.judge.record import DeviceInfo
from harness.options import AUTO, Backend

SERVICE_SECONDS = 30.0
"""How long a driver's service may take to come back. Android's init waits 5 s between restarts."""
_DECLINING_SECONDS = 6.0
"""An accelerator that has declined every probe for this long is taken to be alive."""
_STARTS = 5
_RECENT = 32


def open_device(spec: str | None = None, runtime: Path | None = None) -> Device:
    """`spec` is what `--device` takes, and `runtime` the user's own AAR."""
    return Device(connect(spec), runtime)


@dataclass(frozen=True, eq=False)
class _Batch:
    """A batch file that is on the device. The probes follow the cases, so that waiting for a driver needs no push."""

    path: str
    invocations: list[int]
    """How many each case has."""
    backend: Backend
    library: _Library


@dataclass(frozen=True)
class _Library:
    """Where a delegate's own library is on the device. The default is for one that is part of TFLite."""

    path: str = "-"
    folder: str = ""
    """Where the libraries that it loads are."""
    driver: str = ""


class Device:
    """Runs cases on one device, and closes its transport at the end. Use it from one thread at a time."""

    def __init__(self, transport: Transport, runtime: Path | None = None) -> None:
        self._transport, self._aar, self._spec = transport, runtime, transport.spec
        self._batches: list[_Batch] = []
        self._runner: Runner | Company | None = None
        self._compile_times = defaultdict[tuple[Delegate, str], deque[float]](partial(deque, maxlen=_RECENT))
        self._suspects: dict[str, Backend] = {}
        """By accelerator: those whose driver may be dead or stuck."""
        self._probe_order = deque(range(len(probes())))
        with ExitStack() as resources:
            lock = resources.enter_context(ExitStack())
            resources.callback(transport.close)
            if transport.identity:
                lock.callback(lock_device(self._spec, transport.identity).release)
            self.info = self._prepare()
            self._resources = resources.pop_all()

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop_runner()
        self._resources.close()

    def health(self) -> Health:
        return self._transport.health()

    @cached_property
    def capacity(self) -> Capacity:
        return self._transport.capacity()

    def compile_times(self, backend: Backend) -> deque[float]:
        """In milliseconds, of the last cases that the backend's accelerator took."""
        return self._compile_times[backend.delegate, backend.accelerator]

    def reboot(self) -> None:
        """Returns once the device is going down. `reconnect` waits for it."""
        self._stop_runner()
        self._transport.reboot()

    def reconnect(self, seconds: float) -> None:
        """Waits until the device is back with all its accelerators working, or raises DeviceLost."""
        self._stop_runner()
        self._batches = []
        for _ in _attempts(seconds):
            try:
                return self._reconnect_once()
            except DeviceLost as error:
                problem = error
        raise DeviceLost(f"{problem} (Waited {seconds:g} s.)")

    def require(self, backend: Backend) -> None:
        """Raises, with the remedy, if this device cannot test that backend. `execute` does so too."""
        if backend.delegate.traits.has_accelerators:
            if problem := checks.nnapi_problem(self.info.api, self._properties, self._ready, backend.accelerator):
                raise LabError(f"{self._spec}: {problem}")
            checks.check_accelerator(self._spec, self.info.api, self.info.accelerators, backend.accelerator)
        self._delegate_library(backend)

    def driver(self, backend: Backend) -> str:
        """What a delegate without accelerators computes on, where that is not part of the device's build."""
        return self._delegate_library(backend).driver

    def execute(self, cases: Sequence[Case], backend: Backend) -> Generator[Execution, None, None]:
        """One execution for each case, in order, as each finishes. A crash or a hang costs only its own case."""
        self.require(backend)
        batch = None
        position = false_starts = 0
        while position < len(cases):
            # The caller may have run other cases, or reconnected, between two results.
            if batch is None or batch not in self._batches:
                # One service may hold several of a phone's drivers.
                self._await_drivers(but=backend.accelerator)
                batch = self._push(cases, backend, self._delegate_library(backend))
            try:
                if backend.delegate.traits.has_accelerators and backend.accelerator in self._suspects:
                    self._await_driver(batch)
                with closing(self._run(batch, range(position, len(cases)))) as executions:
                    for execution in executions:
                        position += 1
                        false_starts = 0
                        yield execution
            except FalseStart as error:
                false_starts += 1
                if false_starts == _STARTS:
                    raise self._cannot_start(error) from None
                if compiles_twice(backend):
                    batch = None  # The next case may have filled its cache already.

    def execute_together(
        self, work: Sequence[tuple[Sequence[Case], Backend, int]], most: int
    ) -> Generator[Turn, None, None]:
        """Runs each backend's cases with that many jobs, side by side and at most `most` at once.

        It ends early after a crash or a hang, and when the caller runs other cases between two results.
        """
        self._await_drivers()
        shares = []
        for slot, (cases, backend, jobs) in enumerate(work):
            self.require(backend)
            batch = self._push(cases, backend, self._delegate_library(backend), slot)
            shares.append(Share(cases, jobs, partial(self._new_runner, batch), partial(self._read, batch)))
        self._runner = Company(shares, self.capacity.memory // 2, most)
        with closing(self._runner) as company:
            yield from company.turns()

    def _prepare(self) -> DeviceInfo:
        transport = self._transport
        properties = self._properties = transport.properties()
        api, abi = checks.api_level(self._spec, properties), checks.abi(self._spec, properties)
        if not self._aar:
            checks.check_page_size(self._spec, transport.page_size())
        files = runner_binary(abi), tflite_library(abi, self._aar)
        transport.clean()
        self._delegate: tuple[object, _Library] | None = None
        """The last delegate with a library of its own, under its settings."""
        checks.check_space(self._spec, transport.free_bytes())
        self._program, self._library = map(transport.install, files)
        self._ready = ready = self._describe()
        return DeviceInfo(
            spec=self._spec,
            kind=transport.kind,
            name=properties.get("ro.product.device") or "unknown",
            model=properties.get("ro.product.model", ""),
            fingerprint=properties.get("ro.build.fingerprint", ""),
            api=api,
            abi=abi,
            runtime=ready.runtime,
            accelerators=ready.accelerators,
            warnings=checks.warnings(api, properties, ready),
        )

    def _delegate_library(self, backend: Backend) -> _Library:
        """Installs it at the first use, and checks that the delegate can be created."""
        install = {Delegate.GPU: self._install_gpu, Delegate.EXTERNAL: self._install_external}.get(backend.delegate)
        if not install:
            return _Library()
        settings = backend.delegate, backend.delegate_libraries, backend.delegate_options
        if not self._delegate or self._delegate[0] != settings:
            self._delegate = None
            self._delegate = settings, install(backend)
        return self._delegate[1]

    def _install_gpu(self, backend: Backend) -> _Library:
        driver = self._transport.describe_gpu()
        default_fits = self.info.runtime == VERSION and self._transport.page_size() == checks.DEFAULT_PAGE_SIZE
        return _Library(self._transport.install(gpu_library(self.info.abi, self._aar, default_fits)), driver=driver)

    def _install_external(self, backend: Backend) -> _Library:
        check_settings(backend.delegate, backend.delegate_libraries, backend.delegate_options)
        files = [Path(file) for file in backend.delegate_libraries]
        driver = describe_libraries(files, self.info.abi)
        self._stop_runner()
        folder = self._transport.install_libraries(files)
        library = _Library(posixpath.join(folder, files[0].name), folder, driver)
        batch = self._push([], backend, library)
        try:
            with closing(self._new_runner(batch, range(0))) as runner:
                runner.handshake()
        except (Refused, FalseStart) as error:
            fact = str(error).replace(f"{folder}/", "").rstrip(".")
            raise InputError(
                f"{files[0]}: it does not work on {self._spec}: {fact}. Give a TFLite external delegate first, "
                "each library that it loads in a further --delegate-library, and the options that it documents."
            ) from None
        return library

    def _reconnect_once(self) -> None:
        self._transport.reconnect()
        info = self._prepare()
        if (info.name, info.fingerprint) != (self.info.name, self.info.fingerprint):
            raise DeviceLost(f"{self._spec}: it came back as another build, {info.fingerprint}. Start a new run.")
        if missing := self._missing(self._ready, AUTO):
            raise DeviceLost(f"{self._spec}: {missing} is gone. Reboot the device.")
        self._await_drivers()

    def _describe(self) -> Ready:
        for _ in range(_STARTS):
            try:
                with self._start(
                    partial(Runner, self._transport, self._program, ["describe", self._library])
                ) as runner:
                    return runner.handshake()
            except FalseStart as error:
                last = error
        raise self._cannot_start(last)

    def _cannot_start(self, error: Exception) -> LabError:
        advice = "Check the AAR that --runtime names." if self._aar else "Try another --runtime, or another device."
        return LabError(f"{self._spec}: the runner cannot work there: {str(error).rstrip('.')}. {advice}")

    @contextmanager
    def _start(self, new_runner: Callable[[], Runner]) -> Iterator[Runner]:
        self._stop_runner()
        self._runner = runner = new_runner()
        try:
            with closing(runner):
                yield runner
        except Refused as error:
            raise self._cannot_start(error) from None

    def _stop_runner(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None

    def _push(self, cases: Sequence[Case], backend: Backend, library: _Library, slot: int = 0) -> _Batch:
        """The batches in lower slots stay."""
        self._stop_runner()
        earlier, self._batches = self._batches, self._batches[:slot]
        if not slot and any(compiles_twice(batch.backend) for batch in earlier):
            self._transport.clean()
        contents = [*cases, *probes()]
        path = self._transport.push(write_batch(contents, backend), slot)
        self._batches.append(_Batch(path, [len(case.invocations) for case in contents], backend, library))
        return self._batches[-1]

    def _new_runner(self, batch: _Batch, indices: range) -> Runner:
        places = self._library, batch.library.path, batch.path, posixpath.dirname(batch.path)
        arguments = ["run", *places, str(indices.start), str(indices.stop)]
        return Runner(self._transport, self._program, arguments, batch.library.folder)

    def _run(self, batch: _Batch, indices: range) -> Generator[Execution, None, None]:
        with self._start(partial(self._new_runner, batch, indices)) as runner:
            yield from self._read(batch, runner, indices)

    def _read(self, batch: _Batch, runner: Runner, indices: range) -> Generator[Execution, None, None]:
        """As many of these cases as one runner lives to finish."""
        backend, ready = batch.backend, runner.handshake()
        if backend.delegate.traits.has_accelerators and (missing := self._missing(ready, backend.accelerator)):
            self._suspect(backend)
            raise FalseStart(f"{missing} is gone")
        for index in indices:
            execution = _execute_one(runner, batch, index)
            # A signal means that the fault was in the runner's own process, and died with it.
            if last_of(execution).ending in BROKEN and not last_of(execution).signal:
                self._suspect(backend)
            if ran_delegated(execution):
                self.compile_times(backend).append(execution.compile_ms or 0.0)
            yield execution
            if not runner.alive:
                return

    def _suspect(self, backend: Backend) -> None:
        if backend.delegate.traits.has_accelerators:
            self._suspects[backend.accelerator] = backend

    def _missing(self, ready: Ready, accelerator: str) -> str:
        wanted = {found.name for found in self.info.accelerators} if accelerator == AUTO else {accelerator}
        return ", ".join(sorted(wanted - {found.name for found in ready.accelerators}))

    def _await_drivers(self, but: str = "") -> None:
        for accelerator, backend in list(self._suspects.items()):
            if accelerator != but:
                self._await_driver(self._push([], backend, _Library()))

    def _await_driver(self, batch: _Batch) -> None:
        """Waits until the driver runs a probe.

        A dead driver declines or fails whatever it is given, which would be blamed on the next cases.
        """
        order, start, declined = self._probe_order, time.monotonic(), 0
        for _ in _attempts(SERVICE_SECONDS, at_least=len(order)):
            index = len(batch.invocations) - len(order) + order[0]
            execution = Execution(Ending.CRASHED)
            with suppress(FalseStart):
                (execution,) = self._run(batch, range(index, index + 1))
            declined = declined + 1 if execution.ending is Ending.FINISHED else 0
            declines_all = declined >= len(order) and time.monotonic() - start > _DECLINING_SECONDS
            if ran_delegated(execution) or declines_all:
                del self._suspects[batch.backend.accelerator]
                return
            order.rotate(-1)
        raise DeviceLost(
            f"{self._spec}: the driver of {batch.backend.accelerator} has not come back. Reboot the device."
        )


def _execute_one(runner: Runner, batch: _Batch, index: int) -> Execution:
    run = index, batch.invocations[index], batch.backend.timeout
    try:
        execution = runner.execution(*run)
        if execution.ending is Ending.FINISHED and compiles_twice(batch.backend):
            execution.cached = runner.execution(*run)
    except DeviceLost as error:
        is_probe = index >= len(batch.invocations) - len(probes())
        if is_probe:
            raise
        raise LostMidCase(str(error)) from None
    return execution


def _attempts(seconds: float, at_least: int = 1) -> Iterator[None]:
    """Yields at once, then after longer and longer pauses, until the time is up."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while True:
        yield
        at_least -= 1
        left = deadline - time.monotonic()
        if left <= 0 and at_least <= 0:
            return
        time.sleep(max(0, min(pause, left)))
        pause = min(2 * pause, 2)
