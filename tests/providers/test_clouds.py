"""Requests to each cloud, beside those of its official SDK, at one loopback server with dummy credentials."""

import hashlib
import hmac
import io
import json
import os
import re
import time
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from itertools import count

import anthropic
import google.auth
import openai
import pytest
from azure import identity
from azure.core.credentials import AccessToken
from azure.core.exceptions import ClientAuthenticationError, ServiceRequestError
from botocore.credentials import Credentials
from google import genai
from google.oauth2.credentials import Credentials as GoogleCredentials
from PIL import Image

from tests.providers.conversation import ADD
from tests.providers.synthetic import calling, json_reply, saying, stream
from turnwheel_worker import Provider
from turnwheel_worker.outbound.providers import Fault, Media, Stop
from turnwheel_worker.plumbing.local.process import until

AWS = {"access_key": "AKIDDUMMY", "secret_key": "dummy-secret-key", "token": "dummy-session-token"}
SETTINGS = {"instructions": "Be brief.", "tools": [ADD], "max_output_tokens": 99}


@pytest.fixture(autouse=True)
def no_search_for_credentials(monkeypatch, tmp_path):
    for name in [
        name for name in os.environ if re.match("AWS_|AZURE_|GOOGLE_|ANTHROPIC_|OPENAI_|.*_PROXY", name)
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setattr(google.auth, "default", lambda **_: pytest.fail("it looked for credentials"))
    monkeypatch.setattr(identity, "DefaultAzureCredential", lambda: pytest.fail("it looked for credentials"))


class Entra:
    """Each token is a new one."""

    def __init__(self, *errors):
        self.errors, self.numbers, self.scopes = list(errors), count(1), []

    def get_token(self, *scopes, **_):
        self.scopes += scopes
        if self.errors:
            raise self.errors.pop()
        return AccessToken(f"token-{next(self.numbers)}", int(time.time()) + 3600)


def compare(server, dialect, send_with_sdk, *headers):
    """The SDK is given the fields of our last request, and must send the same."""
    ours = server.requests[-1]
    server.replies.append(stream(saying(dialect, "Hi.")))
    assert list(send_with_sdk(dict(ours.body)))
    theirs = server.requests[-1]
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert [ours.headers[name] for name in headers] == [theirs.headers[name] for name in headers]
    return ours, theirs


def test_azure(converse, server):
    provider = Provider.azure(base_url=server.url, credential=Entra())
    converse("azure", "prod", providers=[provider]).step(saying("openai", "Hi."), **SETTINGS)
    tokens = identity.get_bearer_token_provider(Entra(), "https://cognitiveservices.azure.com/.default")
    with openai.OpenAI(base_url=f"{server.url}/openai/v1/", api_key=tokens) as sdk:
        compare(server, "openai", lambda body: sdk.responses.create(**body), "authorization")


def signed_headers(request, region):
    """Checks a SigV4 signature as AWS does, and gives the headers that it covers."""
    pattern = r"AWS4-HMAC-SHA256 Credential=AKIDDUMMY/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    date = request.headers["x-amz-date"]
    assert scope == f"{date[:8]}/{region}/bedrock-mantle/aws4_request"
    listed = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", request.path, "", listed, names, hashlib.sha256(request.raw).hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", date, scope, hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{AWS['secret_key']}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature
    return set(names.split(";"))


def bedrock_sdk(server, **credentials):
    return anthropic.AnthropicBedrockMantle(
        aws_region="eu-west-1",
        base_url=f"{server.url}/anthropic",
        # Our reader follows this version, and the SDK may have moved on.
        default_headers={"anthropic-version": "2023-06-01"},
        **credentials,
    )


@pytest.mark.parametrize("is_given", [True, False], ids=["given", "from the environment"])
def test_bedrock_with_a_role(converse, server, monkeypatch, is_given):
    if not is_given:
        for name, value in zip(
            ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"), AWS.values(), strict=True
        ):
            monkeypatch.setenv(f"AWS_{name}", value)
    credential = Credentials(**AWS) if is_given else None
    provider = Provider.bedrock(region="eu-west-1", base_url=f"{server.url}/anthropic", credential=credential)
    converse("bedrock", "claude-sonnet-5", providers=[provider]).step(saying("anthropic", "Hi."), **SETTINGS)

    names = ("aws_access_key", "aws_secret_key", "aws_session_token")
    with bedrock_sdk(server, **dict(zip(names, AWS.values(), strict=True))) as sdk:
        shared = ("host", "content-type", "anthropic-version", "x-amz-security-token")
        ours, theirs = compare(server, "anthropic", lambda body: sdk.messages.create(**body), *shared)
    assert ours.body["model"] == "anthropic.claude-sonnet-5"
    assert {*shared, "x-amz-date"} <= signed_headers(ours, "eu-west-1") <= signed_headers(theirs, "eu-west-1")


def test_bedrock_with_a_key(converse, server):
    provider = Provider.bedrock(region="eu-west-1", base_url=f"{server.url}/anthropic", key_env="KEY")
    conversation = converse("bedrock", providers=[provider], environ={"KEY": "k"}, input_media=("image/png",))
    conversation.say(Media("image/png", bytes(4_000_000)))
    conversation.step(saying("anthropic", "Hi."))
    with bedrock_sdk(server, api_key="k") as sdk:
        ours, _ = compare(server, "anthropic", lambda body: sdk.messages.create(**body), "authorization")
    assert len(ours.raw) < 1000


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_an_image_too_large_for_a_cloud_is_made_smaller(converse, server, cloud):
    place = {"region": "eu-west-1"} if cloud == "bedrock" else {"project": "shop", "api": "messages"}
    provider = getattr(Provider, cloud)(**place, base_url=server.url, key_env="KEY")
    conversation = converse(cloud, providers=[provider], environ={"KEY": "k"}, input_media=("image/png",))
    Image.frombytes("RGB", (1200, 1100), os.urandom(3_960_000)).save(noise := io.BytesIO(), "PNG")
    conversation.say(Media("image/png", noise.getvalue()))
    conversation.step(saying("anthropic", "Hi."))
    source = server.requests[0].body["messages"][1]["content"][0]["source"]
    sent = Image.open(io.BytesIO(b64decode(source["data"])))
    assert (sent.size, sent.get_format_mimetype()) == ((1200, 1100), source["media_type"])
    assert len(source["data"]) < 5_000_000


def google_account():
    return GoogleCredentials("dummy-token", quota_project_id="billed")


def test_claude_on_vertex(converse, server):
    place = {"project": "shop", "location": "europe-west1", "base_url": server.url}
    provider = Provider.vertex(**place, api="messages", credential=google_account())
    conversation = converse("vertex", "claude-haiku-4-5-20251001", providers=[provider])
    conversation.step(saying("anthropic", "Hi."), **SETTINGS)

    def send(body):
        version = {"anthropic_version": body.pop("anthropic_version")}
        return sdk.messages.create(model="claude-haiku-4-5@20251001", extra_body=version, **body)

    place = {"project_id": "shop", "region": "europe-west1", "base_url": f"{server.url}/v1"}
    with anthropic.AnthropicVertex(**place, credentials=google_account()) as sdk:
        compare(server, "anthropic", send, "authorization")


def test_gemini_on_vertex(converse, server):
    provider = Provider.vertex(project="shop", base_url=server.url, credential=google_account())
    conversation = converse("openai", providers=[provider])
    conversation.step(calling("openai"))
    conversation.answer_calls()
    conversation.use("vertex", "gemini-3.8-flash")
    conversation.step(saying("google", "Hi."), instructions="Be brief.", max_output_tokens=99)
    assert '"id"' not in json.dumps(server.requests[-1].body)

    options = {"base_url": server.url, "api_version": "v1beta1"}
    place = {"project": "shop", "location": "global", "http_options": options}
    with genai.Client(vertexai=True, credentials=google_account(), **place) as sdk:

        def send(body):
            config = {"system_instruction": body["systemInstruction"], **body["generationConfig"]}
            return sdk.models.generate_content_stream(
                model="gemini-3.8-flash", contents=body["contents"], config=config
            )

        compare(server, "google", send, "authorization", "x-goog-user-project")


@pytest.mark.parametrize("location", ["global", "us", "eu", "asia-east1"])
def test_the_default_hosts_are_the_sdks(location):
    ours = Provider.vertex(project="p", location=location, key_env="KEY").route.default_url
    with anthropic.AnthropicVertex(project_id="p", region=location, access_token="dummy") as sdk:
        assert f"{ours}/v1/" == sdk.base_url
    ours = Provider.bedrock(region=location, key_env="KEY").route.default_url
    with anthropic.AnthropicBedrockMantle(aws_region=location, api_key="dummy") as sdk:
        assert f"{ours}/" == sdk.base_url


def test_an_expired_google_token_is_refreshed_by_its_library(converse, server):
    account = google_account()
    account.expiry = datetime.now(UTC).replace(tzinfo=None)
    account.refresh = lambda request: vars(account).update(
        token="fresh", expiry=account.expiry + timedelta(hours=1)
    )
    provider = Provider.vertex(project="p", base_url=server.url, credential=account)
    converse("vertex", providers=[provider]).step(saying("google", "Hi."))
    assert server.requests[0].headers["authorization"] == "Bearer fresh"


def test_a_token_is_fetched_before_any_step_and_again_when_it_is_refused(converse, server):
    conversation = converse(
        "azure", providers=[Provider.azure(base_url=server.url, credential=(entra := Entra()))]
    )
    conversation.providers.keep_signed_in()
    until(lambda: entra.scopes)
    conversation.step(saying("openai", "Hi."))
    server.replies.append(json_reply({"error": {"message": "Expired."}}, 401))
    conversation.step(saying("openai", "Hi."))
    assert [request.headers["authorization"][-1] for request in server.requests] == ["1", "1", "2"]


@pytest.mark.parametrize(
    ("error", "fault"),
    [(ServiceRequestError, Fault.UNAVAILABLE), (ClientAuthenticationError, Fault.AUTHENTICATION)],
)
def test_without_a_token_nothing_is_sent(converse, server, caplog, error, fault):
    provider = Provider.azure(base_url=server.url, credential=Entra(error("Directory 42 is closed.")))
    failure = converse("azure", providers=[provider]).failure()
    assert (failure.fault, failure.spends_attempt, server.requests) == (
        fault,
        fault is Fault.AUTHENTICATION,
        [],
    )
    assert "Directory 42" in caplog.text
    assert "Directory 42" not in failure.message


def test_azures_filter_is_a_refusal_and_its_missing_deployment_a_missing_model(converse, server):
    conversation = converse("azure", providers=[Provider.azure(base_url=server.url, credential=Entra())])
    missing = json_reply({"error": {"code": "DeploymentNotFound", "message": "No such deployment."}}, 404)
    assert conversation.failure(missing).fault is Fault.MODEL_NOT_FOUND
    filtered = json_reply(
        {"error": {"code": "content_filter", "param": "prompt", "message": "Filtered."}}, 400
    )
    assert conversation.step(filtered).stop is Stop.REFUSAL
