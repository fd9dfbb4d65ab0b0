"""Reads a CSV table of times measured elsewhere."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from cotune.graph import limits
from cotune.graph.names import NAME_RULE, is_usable
from cotune.problems import Problems, quote, read_file

COLUMNS = ("layer", "design", "time_ms")
_SEPARATORS = ",;\t"


@dataclass(frozen=True)
class Cost:
    """The time of one instance of a layer on a design. The design `none` is software."""

    layer: str
    design: str
    time_ms: float
    line: int


def read_costs(path: str | PathLike[str]) -> list[Cost]:
    """The rows of a table with the columns `layer`, `design` and `time_ms`, in the file's order."""
    problems = Problems(Path(path))
    costs: dict[tuple[str, str], Cost] = {}
    (header_line, header), *rows = _table(problems)
    column = header.index("time_ms")
    decimal_mark = _decimal_mark([cells[column] for _, cells in rows if cells[column:]])
    for line, cells in rows:
        try:
            cost = _cost(header, cells, line, decimal_mark)
            first = costs.setdefault((cost.layer, cost.design), cost)
            if first is not cost:
                raise ValueError(
                    f"layer {quote(cost.layer)} on design {quote(cost.design)} "
                    f"is already on line {first.line}"
                )
        except ValueError as error:
            problems.add(str(error), line)
    if not rows:
        problems.add("there are no rows under the header", header_line)
    problems.check()
    return list(costs.values())


def _table(problems: Problems) -> list[tuple[int, list[str]]]:
    """The header and the rows under it. The header decides the separator; titles may precede it."""
    try:
        text = read_file(problems.path, limits.TEXT_FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        problems.fail("not UTF-8 text; save it as CSV UTF-8")
    for separator in _SEPARATORS:
        rows = _rows(text, separator, problems)
        for line, cells in rows:
            header = ["_".join(re.findall(r"\w+", cell.lower())) or cell for cell in cells]
            if set(COLUMNS) <= set(header):
                for column in COLUMNS:
                    if header.count(column) > 1:
                        problems.fail(f"there are two {column} columns", line)
                return [(line, header), *rows]
    first = quote(text.strip().partition("\n")[0].strip())
    problems.fail(f"no header has the columns {','.join(COLUMNS)}; the first line is {first}")


def _rows(text: str, separator: str, problems: Problems) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problems.fail(f"not valid CSV: {error}", line)


def _decimal_mark(times: list[str]) -> str:
    """A comma only if no time has a point, and one has a comma that cannot group thousands."""
    has_decimal_comma = any(re.match(r"0,|\d{4,},|\d*,(?!\d{3}\b)\d", time) for time in times)
    return "," if has_decimal_comma and "." not in "".join(times) else "."


def _cost(header: list[str], cells: list[str], line: int, decimal_mark: str) -> Cost:
    for index, cell in enumerate(cells):
        if cell and not (index < len(header) and header[index]):
            raise ValueError(f"{quote(cell)} is under no column; write decimals with a point")
    row = dict(zip(header, cells, strict=False))
    if empty := [column for column in COLUMNS if not row.get(column)]:
        raise ValueError(f"no value for {' or '.join(empty)}")
    for column in ("layer", "design"):
        if not is_usable(row[column]):
            raise ValueError(f"the {column} {quote(row[column])} must be {NAME_RULE}")
    try:
        time_ms = float(row["time_ms"].removesuffix("ms").replace(decimal_mark, "."))
    except ValueError:
        time_ms = math.nan
    if not 0 <= time_ms < math.inf:
        raise ValueError(
            f"time_ms is {quote(row['time_ms'])}; it should be a number from 0, such as 1234.5, "
            "with a decimal point and no thousands separator"
        )
    design = "none" if row["design"].lower() == "none" else row["design"]
    return Cost(row["layer"], design, time_ms, line)
