"""A shop's support desk, with enough going on to fill every page of the console."""

import io
import time

from PIL import Image, ImageDraw

from tests.support.apps.shop import echo, effects
from turnwheel import image_block
from turnwheel_worker import Agent, Runtime, ToolContext, Tools, tool

MODEL = "anthropic/claude-sonnet-5"


@tool(parallel=True, idempotent=True)
def lookup_order(order_id: str) -> dict:
    """Look up an order."""
    time.sleep(0.2)
    return {"item": "Stoneware teapot", "paid": 49.0, "shipping": 6.5}


@tool(parallel=True, idempotent=True)
def track_parcel(order_id: str, ctx: ToolContext) -> str:
    """Ask the carrier. It is slow for as long as the gate is shut."""
    effects.note("track", order_id)
    while not (effects.is_open("carrier") or ctx.signal.wait(0.01)):
        pass
    time.sleep(0.4)
    return "Delivered on Monday. The driver noted a crushed corner."


@tool(parallel=True)
def read_label(order_id: str):
    """Fetch a parcel's label."""
    picture, encoded = Image.new("RGB", (240, 72), "white"), io.BytesIO()
    draw = ImageDraw.Draw(picture)
    for left in range(12, 228, 6):
        draw.rectangle((left, 10, left + left * 7 % 11 % 4, 46), "black")
    draw.text((12, 52), f"ORDER {order_id}   FRAGILE", "black")
    picture.save(encoded, "PNG")
    return ["The label.", image_block(encoded.getvalue())]


@tool(approval=True)
def refund(order_id: str, amount: float, reason: str = "") -> str:
    """Refund part or all of an order."""
    effects.note("refund", f"{order_id} {amount:g}")
    time.sleep(0.3)
    return f"Refunded ${amount:.2f}."


@tool(timeout=0.3)
def send_email(to: str, subject: str, ctx: ToolContext) -> None:
    """Its server never answers."""
    ctx.signal.wait(5)
    time.sleep(0.2)


policy = Agent("policy", model=MODEL, instructions="You know the returns policy.", tools=[lookup_order])
tools = [lookup_order, track_parcel, read_label, refund, send_email, echo]
support = Agent("support", model=MODEL, instructions="Refund what arrived broken.", tools=[*tools, policy])
runtime = Runtime(Tools(tools), agents=[support])
