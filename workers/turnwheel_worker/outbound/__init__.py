"""The ways out: model providers and webhooks."""
