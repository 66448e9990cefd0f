#!/usr/bin/env python3
"""Regenerates src/catalog/schemas.tsv from a cfn-lint wheel.

pip download --no-deps cfn-lint
scripts/update-schemas.py cfn_lint-*.whl
"""

import argparse
import json
import zipfile
from pathlib import Path
from typing import Any

DATA = "cfnlint/data/schemas"
TABLE = Path(__file__).resolve().parent.parent / "src/catalog/schemas.tsv"
HEADER = """\
# Made by scripts/update-schemas.py from the CloudFormation resource schemas in
# cfn-lint {version} (aws-cloudformation/cfn-lint; Copyright Amazon.com, Inc. or its affiliates; MIT-0).
# type, traits, properties, create-only, conditionally create-only, primary identifier
"""


def pointers(schema: dict[str, Any], key: str) -> list[str]:
    return sorted({path.removeprefix("/properties/") for path in schema.get(key, [])})


def traits(schema: dict[str, Any]) -> list[str]:
    has_tags = "Tags" in schema.get("properties", {})
    found = {
        "taggable": schema.get("tagging", schema).get("taggable", has_tags),
        "no-update": "handlers" in schema and "update" not in schema["handlers"],
        "deletes-first": schema.get("replacementStrategy") == "delete_then_create",
    }
    return [name for name, holds in found.items() if holds]


def row(name: str, schema: dict[str, Any]) -> str:
    columns = [
        [name],
        traits(schema),
        sorted(schema.get("properties", {})),
        pointers(schema, "createOnlyProperties"),
        pointers(schema, "conditionalCreateOnlyProperties"),
        pointers(schema, "primaryIdentifier"),
    ]
    return "\t".join(" ".join(column) or "-" for column in columns) + "\n"


def schema_files(wheel: zipfile.ZipFile) -> dict[str, str]:
    """The types of every region. Where regions differ, us-east-1 wins: it is updated first."""
    regions = [
        path
        for path in wheel.namelist()
        if path.startswith(f"{DATA}/providers/") and path.endswith(".json")
    ]
    files: dict[str, str] = {}
    for path in sorted(
        regions, key=lambda path: (path.endswith("/us-east-1.json"), path)
    ):
        files.update(json.loads(wheel.read(path)))
    return {
        name: f"{DATA}/resources/{key}.json"
        for name, key in files.items()
        if name.count("::") == 2 and not name.startswith("AWS::Serverless::")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    path: Path = parser.parse_args().wheel
    with zipfile.ZipFile(path) as wheel:
        files = sorted(schema_files(wheel).items())
        rows = [row(name, json.loads(wheel.read(file))) for name, file in files]
    TABLE.write_text(HEADER.format(version=path.name.split("-")[1]) + "".join(rows))
    print(f"{len(rows)} types")


if __name__ == "__main__":
    main()
