"""Checks a device's battery and temperature, and reboots it."""

import math
import time
from collections.abc import Callable

from harness.devices.device import Device
from harness.devices.transport import Health
from harness.errors import DeviceLost, LabError
from harness.lab.config import HealthRules

CHECK_SECONDS = 30.0
BOOT_SECONDS = 300.0
MAX_REBOOTS = 2
_SEVERE = 3
"""PowerManager.THERMAL_STATUS_SEVERE."""


def health_problem(health: Health, rules: HealthRules) -> str:
    if health.battery is not None and health.battery < rules.min_battery:
        return f"its battery is at {health.battery}%, below {rules.min_battery}%"
    if health.temperature is not None and health.temperature > rules.max_temperature:
        return f"its battery is at {health.temperature:g} C, above {rules.max_temperature:g} C"
    if (health.thermal_status or 0) >= _SEVERE:
        return f"Android is throttling it (thermal status {health.thermal_status})"
    return ""


class HealthMonitor:
    """Waits while one device is too hot or low on battery, and reboots it if the config allows."""

    def __init__(self, device: Device, rules: HealthRules, note: Callable[[str], None]) -> None:
        self._device, self._rules, self._note = device, rules, note
        self._checked = -math.inf
        self._reboots = 0

    def wait_until_fit(self, pause: Callable[[float], bool]) -> None:
        """`pause` waits that many seconds, or returns True once the device is no longer needed."""
        if time.monotonic() - self._checked < CHECK_SECONDS:
            return
        patience = 60 * self._rules.wait_minutes
        deadline = time.monotonic() + patience
        if problem := self._examine():
            self._note(f"waiting: {problem}")
        while problem:
            if time.monotonic() >= deadline:
                raise LabError(f"{problem}, after {self._rules.wait_minutes:g} minutes. Check its power and cooling.")
            if pause(min(CHECK_SECONDS, patience / 20)):
                return
            if not (problem := self._examine()):
                self._note("fit again")
        self._checked = time.monotonic()

    def reboot(self, why: str) -> bool:
        """Whether that was allowed, and brought the device back."""
        if not self._rules.reboot or self._reboots == MAX_REBOOTS:
            return False
        self._reboots += 1
        self._note(f"rebooting: {why}")
        try:
            self._device.reboot()
            self._device.reconnect(max(BOOT_SECONDS, self._rules.reconnect_seconds))
        except LabError as error:
            self._note(f"the reboot failed: {error}")
            return False
        return True

    def _examine(self) -> str:
        try:
            health = self._device.health()
        except DeviceLost:
            self._device.reconnect(self._rules.reconnect_seconds)
            health = self._device.health()
        return health_problem(health, self._rules)
