"""The gateway does what its OpenAPI document says."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.admission.helpers import block, picture
from tests.support.fleets import SHOP
from tests.support.gateways import API_TOKEN, APPROVER_TOKEN, Gateway
from turnwheel_worker.testing import Call, Reply

CONFIG = """
headers = {{ Authorization = "Bearer {api_token}" }}

# Admission refuses much that no schema can, such as a tool that no worker has.
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "403", "404", "409", "422"]

# Things that exist, so that replies of success are checked too.
[dictionaries]
turn = {{ values = ["{turn}"] }}
model = {{ values = ["anthropic/claude-sonnet-5", "openai/gpt-5.5"] }}
input = {{ values = ["Go."] }}
session = {{ values = ["known"] }}
digest = {{ values = ["{digest}"] }}

[parameters]
"body.model" = {{ dictionary = "model", probability = 0.9 }}
"body.input" = {{ dictionary = "input", probability = 0.7 }}
"path.turn_id" = {{ dictionary = "turn", probability = 0.7 }}
"path.digest" = {{ dictionary = "digest", probability = 0.7 }}

[[operations]]
include-operation-id = ["approve_call", "deny_call", "reconcile_call"]
headers = {{ Authorization = "Bearer {approver_token}" }}
parameters = {{ "path.turn_id" = "{turn}", "path.receipt_id" = "{receipt}" }}

[[operations]]
include-operation-id = ["list_receipts", "cancel_turn"]
parameters = {{ "path.turn_id" = "{turn}" }}

[[operations]]
include-operation-id = "answer_call"
parameters = {{ "path.turn_id" = "{turn}", "path.receipt_id" = "{receipt}" }}

[[operations]]
include-operation-id = ["get_session", "get_transcript", "get_session_media"]
parameters = {{ "path.session" = {{ dictionary = "session", probability = 0.7 }} }}
"""


@pytest.mark.timeout(300)
def test_schemathesis_finds_no_server_error_and_no_departure(fleet, tmp_path):
    fleet.start_worker(SHOP)
    with Gateway(fleet, "--access-log") as gateway:
        script = [Reply(calls=[Call("echo", {"value": [1]}), Call("wire", {"key": "k"})]), "Done."]
        turn = gateway.submit(script, input=[block(picture())], session="known")
        receipt = gateway.first_event(turn, "turn.waiting").data["calls"][0]["receipt_id"]
        gateway.approver.post(f"{turn}/receipts/{receipt}/approve", json={"by": "ana"})
        config = CONFIG.format(
            api_token=API_TOKEN,
            approver_token=APPROVER_TOKEN,
            turn=gateway.ended(turn)["id"],
            receipt=receipt,
            digest=fleet.client.transcript("known")[0]["content"][0]["digest"],
        )
        (tmp_path / "schemathesis.toml").write_text(config)
        fleet.model.script = lambda _: "ok"
        earlier = len(gateway.process.output)

        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{gateway.url}/openapi.json"),
            *("--checks", "all", "--seed", "6", "--max-examples", "15", "--no-color"),
        ]
        run = subprocess.run(command, cwd=tmp_path, env=fleet.environ, capture_output=True, text=True)
        print(run.stdout, run.stderr)
        assert run.returncode == 0

        log = gateway.process.output[earlier:]
        assert "Traceback" not in log
        for reached in ("/v1/turns", f"{turn}/receipts", f"{turn}/cancel", "/v1/sessions/known"):
            assert f'{reached} HTTP/1.1\\" 20' in log
