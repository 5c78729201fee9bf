"""Refusing a --set that the command would ignore."""

from collections.abc import Mapping
from typing import Any

from fedproof.core.errors import InputError
from fedproof.core.settings import Table

from .sweep import swept_keys


def check_effect(changes: Mapping[str, Any], table: Table, command: str) -> None:
    plan = table.get("audit") if command == "audit" and isinstance(table.get("audit"), Mapping) else {}
    overruled = {study: f"only `{study}` reads it" for study in ("audit", "certify", "sweep") if study != command}
    for key, rival in [("rule", "rules"), ("attacks", "attacks")]:
        if plan and rival in plan:
            overruled[key] = f"audit.{rival} takes its place; set that"
    if command == "harmonize":
        overruled["align"] = "harmonize chooses the maps itself"
    if command == "sweep":
        overruled |= dict.fromkeys(swept_keys(table), "it is swept; set its list under `sweep`")
    for key, value in changes.items():
        for prefix, reason in overruled.items():
            if value is not None and f"{key}.".startswith(f"{prefix}."):
                raise InputError(f"would have no effect, since {reason}", key)
