"""An agent's sessions, in the protocols of chat front ends. A chat's id is its session's name."""

from typing import Annotated, Any, TypeAlias

from fastapi import APIRouter, Query, Request, Response

from turnwheel.chat.ag_ui import AgUiRequest
from turnwheel.chat.ai_sdk import AiSdkRequest
from turnwheel.chat.conversation import PROTOCOLS
from turnwheel.chat.protocol import ProtocolName
from turnwheel.plumbing import sse
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.inbound.gateway.access import ROLE_TO, Role
from turnwheel_worker.inbound.gateway.backend import Backend, UsesBackend
from turnwheel_worker.inbound.gateway.bodies import read_object
from turnwheel_worker.inbound.gateway.chat import GatewayChat
from turnwheel_worker.inbound.gateway.openapi import operation
from turnwheel_worker.inbound.gateway.paths import Segment
from turnwheel_worker.inbound.gateway.replies import no_content

router = APIRouter(prefix="/v1/agents/{agent}", tags=["chats"])

BODIES = (AiSdkRequest, AgUiRequest)

_STREAM: dict[int, JsonObject] = {
    200: {"description": "The turn, until it ends or waits for the caller.", "content": {sse.MEDIA_TYPE: {}}}
}
_STREAM_IF_ANY = _STREAM | {204: {"description": "The chat has no turn to follow."}}

_By: TypeAlias = Annotated[str, Query(max_length=256, description="Who decided. The receipt records it.")]


# A mounted `ChatApp` is addressed with a closing slash, and a front end may be pointed at either.
@router.post("/ai-sdk/", include_in_schema=False, **operation())
@router.post(
    "/ai-sdk", response_class=Response, **operation(404, 409, 429, body=AiSdkRequest, successes=_STREAM)
)
async def chat_by_ai_sdk(agent: Segment, request: Request, backend: UsesBackend, by: _By = "") -> Response:
    """The Vercel AI SDK's UI message stream. A message takes an API token, and an approval an approver's."""
    return await _respond("ai-sdk", agent, request, backend, by)


@router.post("/ag-ui/", include_in_schema=False, **operation())
@router.post(
    "/ag-ui", response_class=Response, **operation(404, 409, 429, body=AgUiRequest, successes=_STREAM)
)
async def chat_by_ag_ui(agent: Segment, request: Request, backend: UsesBackend, by: _By = "") -> Response:
    """An AG-UI run. A message takes an API token, and an approval an approver's."""
    return await _respond("ag-ui", agent, request, backend, by)


@router.get("/{protocol}/{session}/messages", response_model=list[dict[str, Any]], **operation())
async def get_chat_messages(
    agent: Segment, protocol: ProtocolName, session: Segment, request: Request, backend: UsesBackend
) -> Response:
    """The history as the protocol's messages, without the answer that is being given."""
    chat = GatewayChat(request, backend, agent, session)
    return chat.reply(await chat.history(protocol))


@router.get("/{protocol}/{session}/stream", response_class=Response, **operation(successes=_STREAM_IF_ANY))
async def follow_chat(
    agent: Segment, protocol: ProtocolName, session: Segment, request: Request, backend: UsesBackend
) -> Response:
    """The latest turn, from its start."""
    chat = GatewayChat(request, backend, agent, session)
    return chat.reply(await chat.reconnect(protocol))


@router.post("/{protocol}/{session}/stop", status_code=204, **operation(role=ROLE_TO["cancel"]))
async def stop_chat(
    agent: Segment, protocol: ProtocolName, session: Segment, request: Request, backend: UsesBackend
) -> Response:
    """Cancel what is unfinished. Hanging up cancels nothing."""
    await GatewayChat(request, backend, agent, session).stop()
    return no_content()


async def _respond(
    protocol: ProtocolName, agent: str, request: Request, backend: Backend, by: str
) -> Response:
    ask = PROTOCOLS[protocol].read(await read_object(request))
    if ask.message:
        await Role.API.require(request)
    chat = GatewayChat(request, backend, agent, ask.chat_id, by or None)
    return chat.reply(await chat.answer(protocol, ask))
