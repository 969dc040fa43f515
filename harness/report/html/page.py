"""Fills the templates."""

from __future__ import annotations

import base64
import hashlib
import os
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from harness.cases.archives import read_head
from harness.devices.cache import cache_root
from harness.explain.names import layer_name
from harness.files import write_atomically, writing_atomically
from harness.judge.details import APP_PARTITIONS, EXACT_SNR
from harness.judge.outcome import UNBOUNDED, Outcome
from harness.lists.parts import describe_parts
from harness.report.history import RECENT, TRANSITION_WORDS, History, build_changes
from harness.report.html import charts, details, graph, models, table
from harness.report.html.support import support_table
from harness.report.overview import MAX_CAUSES, MAX_DRIFTS, MAX_FLAKES, Overview
from harness.report.reduced import BugReport
from harness.report.summary import tally, target_notes
from harness.text import counted

REPORT = "report.html"
GENERATOR = '<meta name="generator" content="nnapi-harness">'
"""Tells our pages from a user's own."""
_TEMPLATES = Path(__file__).with_name("templates")


class Page:
    """An HTML report. It reads what it shows once, and can then be written to several places."""

    def __init__(self, overview: Overview | None, history: History | None = None) -> None:
        """Without an overview, it is the page of a series whose newest run cannot be read."""
        nights = history.nights if history else []
        self._context: dict[str, Any] = {"overview": overview, "nights": nights, "trends": charts.trends(nights)}
        if overview:
            shown = models.collect_models(overview)
            detailed = details.collect_details(overview, shown)
            self._context |= {
                "table": table.tabulate(overview),
                "details": detailed,
                "contrasts": {(each.result.target, each.result.case): each.contrast for each in detailed.values()},
                "targets": list({target.target: target for target in overview.summary.targets}.values()),
                "bug_pages": {each: _write_bug_page(each, overview) for each in overview.bug_reports},
                "models": shown,
                "support": {name: support_table(each) for name, each in overview.support.items() if each.operators},
                "MAX_DETAILS": details.MAX_DETAILS,
                "MAX_ROWS": table.MAX_ROWS,
            }

    def write(self, path: Path, index: Path | None = None) -> None:
        """Links are relative to `path`. `index` is the page of the series that the run belongs to."""
        template = _environment().get_template("page.html")
        stream = template.stream(self._context, link=partial(_link, path), index=index, is_index=path.name != REPORT)
        with writing_atomically(path) as file:
            stream.dump(file, "utf-8", errors="replace")


def _link(page: Path, *parts: str | Path) -> str:
    target = Path(*parts).resolve()
    try:
        return "./" + quote(os.fsencode(os.path.relpath(target, page.parent.resolve()).replace(os.sep, "/")))
    except ValueError:  # Another drive, on Windows.
        return target.as_uri()


def _write_bug_page(report: BugReport, overview: Overview) -> Path:
    """Returns what to link to: a page beside the report, or the report itself where none can be written."""
    from markdown_it import MarkdownIt  # Most runs have no bug report.

    path = report.path.with_name(REPORT)
    with suppress(OSError):
        if not path.is_symlink() and (not path.exists() or GENERATOR.encode() in read_head(path)):
            renderer = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
            files = sorted(file for file in path.parent.iterdir() if file != path and file.is_file())
            context = {"report": report, "body": Markup(renderer.render(report.text)), "files": files}
            page = _environment().get_template("bug.html").render(context, run=overview.run, link=partial(_link, path))
            write_atomically(path, page.encode(errors="replace"))
            return path
    return report.path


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
    environment.filters["percent"] = charts.percent
    environment.globals |= {
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "style": Markup(style),
        "outcomes": list(Outcome),
        "describe_parts": describe_parts,
        "tally": lambda attempts: tally(Counter(attempts), dict.fromkeys(attempts)),
        "wrong_only_together": graph.wrong_only_together,
        "build_changes": build_changes,
        "layer_name": layer_name,
        "target_notes": target_notes,
        "REPORT": REPORT,
        "GENERATOR": Markup(GENERATOR),
        "APP_PARTITIONS": APP_PARTITIONS,
        "EXACT_SNR": EXACT_SNR,
        "TRANSITION_WORDS": TRANSITION_WORDS,
        "RECENT": RECENT,
        "MAX_CAUSES": MAX_CAUSES,
        "MAX_DRIFTS": MAX_DRIFTS,
        "MAX_FLAKES": MAX_FLAKES,
        "MAX_FAMILIES": table.MAX_FAMILIES,
        "MAX_LABEL": table.MAX_LABEL,
        "UNBOUNDED": UNBOUNDED,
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
