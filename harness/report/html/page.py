"""Fills the templates."""

from __future__ import annotations

import base64
import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from harness.devices.cache import cache_root
from harness.files import writing_atomically
from harness.judge.outcome import UNBOUNDED, Outcome
from harness.lists.parts import describe_parts
from harness.report.history import RECENT, TRANSITION_WORDS, History
from harness.report.html import charts, details, graph, table
from harness.report.overview import MAX_CAUSES, MAX_DRIFTS, MAX_FLAKES, Overview
from harness.report.summary import target_notes
from harness.text import counted

REPORT = "report.html"
_TEMPLATES = Path(__file__).with_name("templates")


class Page:
    """An HTML report. It reads what it shows once, and can then be written to several places."""

    def __init__(self, overview: Overview | None, history: History | None = None) -> None:
        """Without an overview, it is the page of a series whose newest run cannot be read."""
        nights = history.nights if history else []
        self._context: dict[str, Any] = {"overview": overview, "nights": nights, "trends": charts.trends(nights)}
        if overview:
            detailed = details.collect_details(overview)
            self._context |= {
                "table": table.tabulate(overview),
                "details": detailed,
                "contrasts": {(each.result.target, each.result.case): each.contrast for each in detailed.values()},
                "targets": list({target.target: target for target in overview.summary.targets}.values()),
            }

    def write(self, path: Path) -> None:
        """Links are relative to `path`."""
        here = path.parent.resolve()

        def link(*parts: str | Path) -> str:
            target = Path(*parts).resolve()
            try:
                return "./" + quote(os.fsencode(os.path.relpath(target, here).replace(os.sep, "/")))
            except ValueError:  # Another drive, on Windows.
                return target.as_uri()

        template = _environment().get_template("page.html")
        stream = template.stream(self._context, link=link, is_index=path.name != REPORT)
        with writing_atomically(path) as file:
            stream.dump(file, "utf-8", errors="replace")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        bytecode_cache=_bytecode_cache(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script, style = ((_TEMPLATES / name).read_text("utf-8") for name in ("report.js", "report.css"))
    environment.filters |= {"n": "{:,}".format, "counted": counted, "figure": _figure, "clip": _clip}
    environment.globals |= {
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "style": Markup(style),
        "outcomes": list(Outcome),
        "describe_parts": describe_parts,
        "target_notes": target_notes,
        "REPORT": REPORT,
        "TRANSITION_WORDS": TRANSITION_WORDS,
        "RECENT": RECENT,
        "MAX_CAUSES": MAX_CAUSES,
        "MAX_DRIFTS": MAX_DRIFTS,
        "MAX_FLAKES": MAX_FLAKES,
        "MAX_DETAILS": details.MAX_DETAILS,
        "MAX_FAMILIES": table.MAX_FAMILIES,
        "MAX_ROWS": table.MAX_ROWS,
        "CHART": f"0 0 {charts.WIDTH} {charts.HEIGHT}",
        "ROW": graph.ROW,
        "MARGIN": graph.MARGIN,
    }
    return environment


def _bytecode_cache() -> jinja2.BytecodeCache | None:
    """Compiling the templates takes longer than a short run does."""
    folder = cache_root() / f"templates-{jinja2.__version__}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return jinja2.FileSystemBytecodeCache(str(folder)) if os.access(folder, os.W_OK) else None


def _figure(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return "unbounded" if value >= UNBOUNDED else charts.number(value)


def _clip(value: object, limit: int = 1_000) -> str:
    text = str(value)
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
