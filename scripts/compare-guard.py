"""Has stackgate and cfn-guard judge the templates of the registry's own tests. See check-guard."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

# What stackgate is meant to see differently: functions, conditions, suppressions, null, booleans or
# numbers in quotes, and the numbers that some tests put where a schema has text.
NOT_LITERAL = re.compile(
    r'"(Ref|Fn::\w+|Conditions|guard|cfn_nag)":|\{\{resolve:'
    r'|: null|"(true|false|-?\d{1,11})"|(Arn|Format)": \d',
    re.IGNORECASE,
)
# One in this many templates is judged by the whole registry, and the rest by their own rules.
WHOLE_EVERY = 40


class Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Keeps a date as text, and reads a short tag as a function."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_yaml_str)
Loader.add_multi_constructor("!", lambda *_: {"Fn::Tag": None})


def literal_templates(rules: Path) -> list[str]:
    """The inputs of a rule file's tests that have resources and nothing to work out, as JSON."""
    tests = rules.parent / "tests" / f"{rules.stem}_tests.yml"
    cases = yaml.load(tests.read_text(), Loader) if tests.exists() else None
    inputs = (case["input"] for case in cases or [])
    texts = (json.dumps(it, indent=1) for it in inputs if it and it.get("Resources"))
    return [text for text in texts if not NOT_LITERAL.search(text)]


def run(project: Path, *command: str | Path) -> Any:
    done = subprocess.run(command, cwd=project, capture_output=True, check=False)
    if not done.stdout:
        sys.exit(f"{command[0]} printed nothing: {done.stderr.decode()}")
    return json.loads(done.stdout)


def write_project(registry: Path, project: Path) -> dict[str, tuple[str, list[str]]]:
    """Returns the rules and the components of each environment."""
    shutil.copytree(registry / "rules", project / "rules")
    groups: dict[str, tuple[str, list[str]]] = {"whole": ("rules", [])}
    components: dict[str, Any] = {}
    for number, path in enumerate(sorted(project.glob("rules/**/*.guard"))):
        for text in literal_templates(path):
            name, own = f"t{len(components)}", f"e{number}"
            is_sampled = len(components) % WHOLE_EVERY == 0
            places = [own, "whole"] if is_sampled else [own]
            (project / f"{name}.json").write_text(text)
            components[name] = {
                "template": f"{name}.json",
                "stack": "${env}-" + name,
                "environments": places,
            }
            groups.setdefault(own, (str(path.relative_to(project)), []))
            for place in places:
                groups[place][1].append(name)
    environments = {name: {"policies": {"files": it[0]}} for name, it in groups.items()}
    config = {"version": 1, "environments": environments, "components": components}
    (project / "stackgate.yml").write_text(json.dumps(config, indent=1))
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("registry", "stackgate", "guard"):
        parser.add_argument(name, type=lambda it: Path(it).absolute())
    options = parser.parse_args()
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        groups = write_project(options.registry, project)
        counts["rule files"] = len(list(project.glob("rules/**/*.guard")))
        check = run(project, options.stackgate, "check", "--format", "json")
        if not check["members"]:
            sys.exit(f"stackgate checked nothing: {check['problems']}")
        members = {member["member"]: member for member in check["members"]}
        for environment, (rules, names) in groups.items():
            command = ["validate", "-zS", "none", "-o", "json", "-r", rules, "-d"]
            files = [f"{name}.json" for name in names]
            reports = run(project, options.guard, *command, *files)
            for name, report in zip(names, reports, strict=True):
                member = members[f"{environment}/{name}"]
                if member["status"] == "failed":
                    counts["left out as invalid templates"] += 1
                    continue
                theirs = {it["Rule"]["name"] for it in report["not_compliant"]}
                ours = {it["rule"] for it in member["findings"] if it["new"]}
                broken = [it for it in member["findings"] if it["kind"] == "broken"]
                if broken or ours != theirs:
                    counts["differ"] += 1
                    print(
                        f"{rules}: only stackgate {ours - theirs}, only cfn-guard {theirs - ours}"
                    )
                    print(
                        broken,
                        json.dumps(json.loads((project / f"{name}.json").read_text())),
                    )
                else:
                    counts[
                        "agree that rules fail" if ours else "agree that none fails"
                    ] += 1
                    counts["judged by the whole registry"] += environment == "whole"
    print("; ".join(f"{count} {what}" for what, count in counts.items()))
    sys.exit(counts["differ"] > 0 or counts["judged by the whole registry"] == 0)


if __name__ == "__main__":
    main()
