apiVersion: v2
name: turnwheel
description: Durable LLM agent turns on Celery and Redis
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [agents, celery, llm, redis]
