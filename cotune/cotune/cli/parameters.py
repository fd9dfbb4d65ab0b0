"""Turns options into the signature that Typer reads, and its values into keyword arguments."""

from collections.abc import Mapping
from dataclasses import MISSING
from inspect import Parameter, Signature
from typing import Any, get_origin

import typer

from cotune.options import Option


def signature_of(options: Mapping[str, Option]) -> Signature:
    return Signature([_parameter(*item) for item in options.items()])


def given_keywords(options: Mapping[str, Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """Only those that the user gave, so that every default is the Python call's own."""
    return {
        keyword: not options[keyword].default if value is True else value
        for keyword, value in values.items()
        if value is not None and value is not False and value != []
    }


def _parameter(keyword: str, option: Option) -> Parameter:
    text = option.help + (" Repeatable." if get_origin(option.type) is list else "")
    default: Any = False if option.type is bool else None
    if option.default is MISSING:
        default = ...
    elif option.type is not bool and option.default not in (None, ()):
        text += f" By default, {option.default}."
    shown: dict[str, Any] = {"help": text, "metavar": option.metavar, "show_default": False}
    flag = option.flag(keyword)
    described = typer.Option(default, flag, **shown) if flag else typer.Argument(default, **shown)
    return Parameter(keyword, Parameter.KEYWORD_ONLY, default=described, annotation=option.type)
