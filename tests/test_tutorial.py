"""docs/tutorial.md runs as written on a real broker, and has the outcomes that it describes."""

import json
import re

from tests.support.documentation import FIRST_MODEL_LOG_LINE, TUTORIAL, list_commands, open_shell


def test_tutorial_leads_from_raw_payments_to_a_joined_chargeback(
    broker, name, tmp_path, monkeypatch
):
    assert FIRST_MODEL_LOG_LINE in TUTORIAL.read_text()
    substitutions = {"--events 60000": "--events 30000"}
    with open_shell(broker, name, tmp_path, monkeypatch, substitutions) as run_command:
        outputs = {command: run_command(command) for command in list_commands(TUTORIAL)}

    def get_output(command_pattern):
        [output] = [text for command, text in outputs.items() if re.match(command_pattern, command)]
        return output

    assert get_output("skewline feed first") == (
        "5,000 events sent, 0 queries answered, 0 as fraud.\n"
    )
    assert "1,000 of the latest 1,000 records would be scored" in get_output("skewline check")
    assert "0 errors, 0 warnings." in get_output("skewline check")
    assert "44 aggregates of: card.id, merchant.id, device.id" in get_output("skewline run")
    assert re.match(r"25,000 events sent, [1-9]\d+ queries", get_output("skewline feed rest"))

    for decision in ("block", "review"):
        score = json.loads(get_output(f"skewline tail .*--decision {decision}"))
        assert (score["decision"], score["flagged"], score["stage"]) == (decision, True, "trained")
        assert 1 <= len(score["reasons"]) <= 3
    blocked_explanation = get_output("skewline explain .*--decision block")
    assert "Decision    block (flagged)" in blocked_explanation
    assert re.search(r"Reasons +.+ = .+ \(baseline ", blocked_explanation)

    assert "2 joined, 0 pending, 0 unknown" in get_output("skewline labels import")
    chargeback_explanation = get_output("skewline explain pay_")
    assert 'Label       fraud, final, source "import"' in chargeback_explanation
    assert "not flagged: no model was trained yet" in chargeback_explanation
    assert re.search(r"amount.minor_units +825\n", chargeback_explanation)
