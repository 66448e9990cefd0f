#!/usr/bin/env python3
"""Regenerates schemas.tsv and shapes.tsv in src/catalog/ from a cfn-lint wheel.

pip download --no-deps cfn-lint
scripts/update-schemas.py cfn_lint-*.whl
"""

import argparse
import json
import zipfile
from pathlib import Path
from typing import Any

DATA = "cfnlint/data/schemas"
CATALOG = Path(__file__).resolve().parent.parent / "src/catalog"
HEADER = """\
# Made by scripts/update-schemas.py from the CloudFormation resource schemas in
# cfn-lint {version} (aws-cloudformation/cfn-lint; Copyright Amazon.com, Inc. or its affiliates; MIT-0).
"""
SCHEMA_COLUMNS = """\
# type, traits, properties, create-only, conditionally create-only, primary identifier
"""
SHAPE_COLUMNS = """\
# type, then its structures, of which the first is its properties. Each lists KEY:SHAPE for the keys that
# are not plain text, with * for any key. A list has the shape of its items. A shape is a structure's
# number, or b (boolean), n (number), c (one of a few words), j (any JSON object) or a (anything).
"""
SCALARS = {"boolean": "b", "integer": "n", "number": "n", "string": "t"}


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


class Shapes:
    """The structures of one type's schema, numbered in the order in which they are met."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        self.structures: list[dict[str, str]] = []
        self.numbers: dict[tuple[int, ...], str] = {}
        self.of([schema])

    def forms(self, node: Any, seen: set[int]) -> list[dict[str, Any]]:
        """All that a value may be, through references, alternatives and lists."""
        if not isinstance(node, dict) or id(node) in seen:
            return []
        seen.add(id(node))
        inner = [node.get("items")]
        inner += [it for key in ("oneOf", "anyOf", "allOf") for it in node.get(key, [])]
        if isinstance(node.get("$ref"), str):
            target = self.schema
            for step in node["$ref"].split("/")[1:]:
                target = target.get(step, {})
            inner.append(target)
        return [node] + [form for it in inner for form in self.forms(it, seen)]

    def of(self, nodes: list[Any]) -> str:
        seen: set[int] = set()
        forms = [form for node in nodes for form in self.forms(node, seen)]
        types: set[str] = set()
        keys: dict[str, list[Any]] = {}
        for form in forms:
            declared = form.get("type", [])
            types.update([declared] if isinstance(declared, str) else declared)
            for key, value in form.get("properties", {}).items():
                keys.setdefault(key, []).append(value)
            others = [form.get("additionalProperties")]
            for value in [*form.get("patternProperties", {}).values(), *others]:
                if isinstance(value, dict):
                    keys.setdefault("*", []).append(value)
        if keys:
            return self.structure(keys)
        # cfn-lint widens text that CloudFormation makes of any value, such as a variable's.
        if types >= {"object", *SCALARS}:
            return "t"
        if "object" in types:
            return "j"
        scalars = {SCALARS[name] for name in types if name in SCALARS}
        has_alternatives = any("anyOf" in form or "oneOf" in form for form in forms)
        if scalars == {"t"} and any("enum" in form for form in forms):
            return "t" if has_alternatives else "c"
        return scalars.pop() if len(scalars) == 1 else "a"

    def structure(self, keys: dict[str, list[Any]]) -> str:
        identity = tuple(id(value) for values in keys.values() for value in values)
        if identity not in self.numbers:
            number, fields = len(self.structures), dict[str, str]()
            self.numbers[identity] = str(number)
            self.structures.append(fields)
            shapes = {key: self.of(values) for key, values in sorted(keys.items())}
            if set(shapes.values()) == {"t"} and number > 0:
                self.structures.pop()
                self.numbers[identity] = "t"
            rest = shapes.get("*", "t")
            fields.update(
                (key, shape)
                for key, shape in shapes.items()
                if shape != ("t" if key == "*" else rest) and " " not in key
            )
        return self.numbers[identity]

    def row(self, name: str) -> str:
        columns = (
            " ".join(f"{key}:{shape}" for key, shape in fields.items()) or "-"
            for fields in self.structures
        )
        return "\t".join([name, *columns]) + "\n"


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
        schemas = [(name, json.loads(wheel.read(file))) for name, file in files]
    header = HEADER.format(version=path.name.split("-")[1])
    rows = [row(name, schema) for name, schema in schemas]
    (CATALOG / "schemas.tsv").write_text(header + SCHEMA_COLUMNS + "".join(rows))
    shapes = [Shapes(schema).row(name) for name, schema in schemas]
    (CATALOG / "shapes.tsv").write_text(header + SHAPE_COLUMNS + "".join(shapes))
    print(f"{len(rows)} types")


if __name__ == "__main__":
    main()
