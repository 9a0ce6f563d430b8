"""What the workers run: a lead that splits a question among researchers, under one budget."""

from pydantic import BaseModel, field_validator

from turnwheel_worker import Agent, Runtime, tool

LIBRARY = {
    "heat-pumps": "The office's heat pump used 9,200 kWh last year, and 40% of that in January and February.",
    "solar": "The roof has room for 60 solar panels, which would make about 21,000 kWh a year.",
    "tariffs": "The office pays 0.28 a kWh, and would earn 0.07 for each kWh that it exports.",
    "quotes": "The lowest quote for 60 solar panels is 31,000, installed.",
}


@tool(parallel=True, idempotent=True)
def search(words: list[str]) -> dict[str, str]:
    """Find the documents that have any of these words. Gives their text by name."""
    return {name: text for name, text in LIBRARY.items() if any(w.lower() in text.lower() for w in words)}


class Finding(BaseModel):
    answer: str
    #: The names of the documents that it rests on.
    sources: list[str]

    @field_validator("sources")
    @classmethod
    def must_exist(cls, sources: list[str]) -> list[str]:
        # This runs in the worker, so the researcher hears of its mistake and the lead never does.
        if invented := set(sources) - LIBRARY.keys():
            raise ValueError(f"there is no document named {min(invented)}")
        return sources


researcher = Agent(
    "researcher",
    model="anthropic/claude-haiku-4-5",
    description="Answers one factual question from the office's documents.",
    instructions="Search the documents, and submit what they say. If they do not say, submit that.",
    tools=[search],
    structured_output=Finding,
    end_on_output=True,
    limits={"max_iterations": 6},
)
lead = Agent(
    "lead",
    model="anthropic/claude-sonnet-5",
    description="Answers a question that takes several lines of research.",
    instructions="Split the question into parts, give them to researchers at once, and cite the sources.",
    tools=[researcher],
    # For the lead and all its researchers together.
    limits={"max_estimated_cost_usd": "0.25", "timeout_seconds": 300},
)
runtime = Runtime(agents=[lead])
