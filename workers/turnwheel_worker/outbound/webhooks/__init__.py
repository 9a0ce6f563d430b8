"""Telling the operator's endpoint of `turn.waiting` and `turn.ended`, as Standard Webhooks."""

from turnwheel_worker.outbound.webhooks.service import webhooks_running

__all__ = ["webhooks_running"]
