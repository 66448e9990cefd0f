"""python3 fuzz/seeds.py TARGET FOLDER: gathers seeds there, and writes the dictionary FOLDER.dict.

The seeds are those of fuzz/seeds/, the examples, the manual's blocks and the texts in the unit tests, and
what is in $STACKGATE_TEST_DATA.
"""

import hashlib
import io
import os
import re
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("STACKGATE_TEST_DATA") or ROOT / "no-data")
MAX_BYTES = 8192

# What marks a text as one of a target's.
MARKS = {
    "template": r"Resources|Fn::|![A-Z]\w+ ",
    "config": r"components:|environments:",
    "parameters": r"ParameterKey|Parameters|^\w+=",
    "tags": r"Key\b.*Value|Tags|^\w+=",
    "command": r"^/(stackgate|plan|app|recover|cancel|unlock|help)",
    "codeowners": r"^\S+ @\w",
}


def texts() -> Iterator[str]:
    for path in ROOT.glob("src/**/*.rs"):
        source = path.read_text()
        tests = (
            source
            if "tests" in str(path.relative_to(ROOT))
            else source.partition("mod tests {")[2]
        )
        for raw, plain in re.findall(
            r'r#"(.*?)"#|\'"\'|"((?:[^"\\]|\\.)*)"', tests, re.DOTALL
        ):
            yield raw or re.sub(r"\\\n\s*", "", plain).replace("\\n", "\n").replace(
                '\\"', '"'
            )
    for path in ROOT.glob("docs/*.md"):
        yield from re.findall(
            r"^```\w+.*?\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE
        )
    for folder in (ROOT / "examples", ROOT / "deploy", DATA / "templates"):
        for path in folder.rglob("*"):
            if (
                path.suffix in (".yml", ".yaml", ".json")
                and "node_modules" not in path.parts
            ):
                yield path.read_text(errors="replace")


def archives(target: str) -> Iterator[bytes]:
    out = io.BytesIO()
    if target == "image":
        with tarfile.open(fileobj=out, mode="w") as tar:
            for text in (b"{}", b"layer"):
                entry = tarfile.TarInfo(
                    f"./blobs/sha256/{hashlib.sha256(text).hexdigest()}"
                )
                entry.size = len(text)
                tar.addfile(entry, io.BytesIO(text))
        yield out.getvalue()[:3072]
    if target == "artifact":
        # A low limit makes even a small archive use the records of ZIP64.
        setattr(zipfile, "ZIP64_LIMIT", 4)  # noqa: B010
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in ("a/b", "c"):
                archive.writestr(
                    zipfile.ZipInfo(name), "some text", zipfile.ZIP_DEFLATED
                )
        yield out.getvalue()


def seeds(target: str) -> Iterator[bytes]:
    yield from (path.read_bytes() for path in (ROOT / "fuzz/seeds" / target).iterdir())
    yield from archives(target)
    for text in texts() if target in MARKS else []:
        if re.search(MARKS[target], text):
            # A unit test often gives only an expression.
            if target == "template" and "\n" not in text and "Resources" not in text:
                text = f"Resources: {{}}\nOutputs:\n  Out:\n    Value: {text}"
            yield text.encode()


def main() -> None:
    target, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds(target):
        if len(seed) <= MAX_BYTES:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    words = (ROOT / "fuzz/words" / target).read_bytes().split()
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
    folder.with_suffix(".dict").write_text("".join(f'"{word}"\n' for word in escaped))


if __name__ == "__main__":
    main()
