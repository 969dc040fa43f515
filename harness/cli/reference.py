"""Makes the command reference from the commands' own help: `python -m harness.cli.reference > docs/commands.md`."""

from collections import Counter
from typing import Any, NamedTuple

from typer.main import get_group

from harness.cli.app import app

_INTRODUCTION = """\
<!-- Made by `python -m harness.cli.reference`. Edit harness/cli/commands/. -->
# Commands

`nnapi-harness COMMAND --help` prints the same text. [CI](ci.md#exit-codes) has the exit codes.
"""


class Parameter(NamedTuple):
    """An argument or an option, as the page shows it."""

    name: str
    value: str
    text: str

    def __str__(self) -> str:
        return f"- `{f'{self.name} {self.value}'.strip()}`: {self.text}"


def page() -> str:
    commands = get_group(app).commands
    parameters = {name: [_describe(each, command) for each in command.params] for name, command in commands.items()}
    uses = Counter(each for described in parameters.values() for each in described)
    sections = [_INTRODUCTION, "## Shared options\n", _bullets([each for each in uses if uses[each] > 1])]
    for name, command in commands.items():
        sections += [f"## {name}\n", " ".join((command.help or "").split()) + "\n"]
        if own := [each for each in parameters[name] if uses[each] == 1]:
            sections.append(_bullets(own))
        if shared := [f"`{each.name}`" for each in parameters[name] if uses[each] > 1]:
            sections.append(f"Shared: {', '.join(shared)}.\n")
    return "\n".join(sections)


def _describe(parameter: Any, command: Any) -> Parameter:
    usage, _ = parameter.get_help_record(command.context_class(command))
    name, _, value = usage.replace(" / ", "/").partition(" ")
    text, default = parameter.help.replace("*", r"\*"), parameter.default
    if parameter.param_type_name == "argument":
        return Parameter(name + ("..." if parameter.nargs == -1 else ""), "", text)
    if parameter.required:
        text += " Required."
    elif value and default not in (None, "", 0, "default") and "Default" not in text:
        text += f" Default: {str(default).removesuffix('.0')}."
    return Parameter(name, value.strip("<>"), text)


def _bullets(parameters: list[Parameter]) -> str:
    return "".join(f"{each}\n" for each in parameters)


if __name__ == "__main__":
    print(page(), end="")
