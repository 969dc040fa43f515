"""The layout of a command's --help."""

from typing import Any

from typer.core import TyperCommand

_RUN_SECTIONS = {
    "Which cases to run": "inputs random seed shape include_disabled",
    "Fewer cases": "smoke only dtype failed_from shard",
    "Where to run them": "device accelerator delegate delegate_library delegate_option runtime",
    "How the delegate runs them": "fp16 max_partitions preference compilation_cache",
    "What fails the run": "lists tolerance strict repeat",
    "Time": "jobs timeout max_failures reconnect probe_seconds",
    "Output": "out resume json help",
}


class Command(TyperCommand):
    """Lists `run`'s many options by purpose, and shows arguments without their Python types."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows, sections = {}, {"Arguments": "", "Options": ""}
        for each in self.get_params(ctx):
            words, text = each.get_help_record(ctx) or ("", "")
            is_argument = each.param_type_name == "argument"
            rows[each.name] = words.partition(" ")[0] if is_argument else words, text
            sections["Arguments" if is_argument else "Options"] += f" {each.name}"
        for title, names in (_RUN_SECTIONS if self.name == "run" else sections).items():
            if names:
                with formatter.section(title):
                    formatter.write_dl([rows[name] for name in names.split()])
