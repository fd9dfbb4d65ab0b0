"""The report of `cotune doctor`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from cotune.commands.doctor import Diagnosis
from cotune.reporting.layout import plain, table


def diagnosis_report(result: Diagnosis) -> Iterator[RenderableType]:
    yield table(
        ["tool", "purpose", "version"],
        ([tool.name, tool.purpose, tool.version or "missing"] for tool in result.tools),
    )
    yield ""
    yield from (f"{tool.name}: {tool.remedy}" for tool in result.missing)
    yield f"Cache: {result.cache_dir}"
    yield f"Installed tools: {result.tools_dir}"
    yield from map(plain, result.problems)
    obstacle = "A folder cannot be written." if result.problems else "A required tool is missing."
    yield Text("Ready." if result.ready else obstacle, "bold")
