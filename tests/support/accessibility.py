from pathlib import Path

import pytest

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"


def serious_findings(page, within="html"):
    if not AXE.exists():
        pytest.skip("needs axe-core (`npm install`)")
    page.context.new_cdp_session(page).send("Runtime.evaluate", {"expression": AXE.read_text()})
    violations = page.evaluate("(within) => axe.run(within)", within)["violations"]
    return [
        (found["id"], [node["html"] for node in found["nodes"]])
        for found in violations
        if found["impact"] in ("serious", "critical")
    ]
