"""Agents: named requests that are kept with the workers, and that other agents can call as tools."""

from turnwheel_worker.tools.agents.agent import Agent, AgentSpec
from turnwheel_worker.tools.agents.team import Team, with_agents

__all__ = ["Agent", "AgentSpec", "Team", "with_agents"]
