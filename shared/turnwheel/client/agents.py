"""The workers' agents, as a client learns of them."""

from functools import lru_cache

from turnwheel.admission.agents import PUBLISHED_AS, AgentDescriptor, PublishedAgent, unknown_agent
from turnwheel.store.publications import Publications, Reading

_decoded = lru_cache(maxsize=256)(PublishedAgent.decode)


def list_agents(publications: Publications) -> list[AgentDescriptor]:
    names = publications.names(PUBLISHED_AS)
    found = publications.read(*names) if names else {}
    return [PublishedAgent.decode(each.document).descriptor for each in found.values()]


def find_agent(publications: Publications, reading: Reading, name: str) -> PublishedAgent:
    if document := reading.get(PUBLISHED_AS + name):
        return _decoded(document)
    raise unknown_agent(name, [each.removeprefix(PUBLISHED_AS) for each in publications.names(PUBLISHED_AS)])
