"""A backend of one's own that serves chats, with no web framework. A header stands in for its sign-in."""

import sys

import uvicorn

from turnwheel import AsyncClient, TurnwheelError
from turnwheel.chat import Chat, ChatApp


def create_app(client):
    async def chat_for(scope, chat_id):
        user = dict(scope["headers"]).get(b"x-user", b"").decode()
        if not user:
            raise TurnwheelError("Sign in.", code="forbidden")
        name, _, tenant = user.partition("@")
        approver = name if name == "manager" else None
        return Chat(client.for_tenant(tenant), chat_id, agent=scope["agent"], approver=approver)

    apps = {protocol: ChatApp(protocol, chat_for) for protocol in ("ai-sdk", "ag-ui")}

    async def app(scope, receive, send):
        agent, protocol = scope["path"].split("/")[3:5]
        mounted = {**scope, "root_path": f"/v1/agents/{agent}/{protocol}", "agent": agent}
        await apps[protocol](mounted, receive, send)

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(AsyncClient()), port=int(sys.argv[1]), lifespan="off", access_log=False)
