"""Runs SAM's translator on each line of input, `[template, parameters]`, and prints the result."""

# The translator is installed apart from the linters.
# mypy: disable-error-code="import-not-found"

import json
import logging
import sys

from samtranslator.translator.transform import transform


class NoPolicies:
    """Leaves the translator to its bundled list of managed policies, so that it asks nobody."""

    def load(self) -> dict[str, str]:
        return {}


logging.disable()
for line in sys.stdin:
    template, parameters = json.loads(line)
    try:
        processed = transform(template, parameters, NoPolicies())
    except Exception:  # noqa: BLE001 (on AWS, a crash is a refusal too)
        processed = None
    print(json.dumps(processed), flush=True)
