"""Fills in the files of templates/."""

from collections.abc import Iterable, Mapping
from typing import Any


def render(names: Iterable[str], values: Mapping[str, object], **filters: Any) -> dict[str, str]:
    import jinja2  # only builds need it

    loader, strict = jinja2.PackageLoader("cotune.boards"), jinja2.StrictUndefined
    environment = jinja2.Environment(loader=loader, undefined=strict, keep_trailing_newline=True)
    environment.filters |= filters
    return {name: environment.get_template(f"{name}.j2").render(values) for name in names}
