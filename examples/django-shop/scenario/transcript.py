"""Prints results in a form that is the same on every run."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import DatabaseError, connection
from django.db.models import Model, QuerySet

Step = Callable[[], None]

ERROR_FIELDS = (
    "sqlstate",
    "message_primary",
    "message_detail",
    "table_name",
    "column_name",
    "constraint_name",
)


def render(value: Any) -> str:
    if isinstance(value, Model):
        fields = {name: field for name, field in vars(value).items() if not name.startswith("_")}
        return type(value).__name__ + render(fields)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {render(value[key])}" for key in value) + "}"
    if isinstance(value, list | tuple):
        return "(" + ", ".join(map(render, value)) + ")"
    return str(value)


def show(label: str, value: Any) -> None:
    if isinstance(value, QuerySet | list):
        print(f"{label}:", *map(render, value), sep="\n    ")
    else:
        print(f"{label}: {render(value)}")


@contextmanager
def failing(label: str) -> Iterator[None]:
    """Shows the error that the block must raise."""
    try:
        yield
    except DatabaseError as error:
        report = getattr(error.__cause__, "diag", None)
        fields = [getattr(report, field, None) for field in ERROR_FIELDS]
        show(label, (type(error).__name__, *filter(None, fields)))
    else:
        raise AssertionError(f"no error from: {label}")


def play(step: Step) -> bool:
    """A step that fails does not stop the next, so that one run shows every fault."""
    print(f"\n# {step.__name__.replace('_', ' ')}")
    try:
        step()
    except Exception as error:
        print(f"FAILED: {error!r}")
        traceback.print_exc()
        connection.close()
        return False
    return True
