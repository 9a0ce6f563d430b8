"""The events that build up a Responses API output, one item at a time."""

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.testing.scripted.dialect import Stream, halves, new_id, paced
from turnwheel_worker.testing.scripted.script import Call


class Output:
    def __init__(self) -> None:
        #: The finished items, which the terminal event repeats.
        self.items: list[JsonObject] = []
        self._item: JsonObject = {}

    def search(self) -> Stream:
        yield self._begin("web_search_call", "ws_", action={"type": "search", "query": "scripted"})
        yield self._finish()

    def reasoning(self, text: str, encrypted_content: str | None) -> Stream:
        part = {"type": "summary_text", "text": text}
        yield self._begin("reasoning", "rs_", summary=[])
        yield self._event("reasoning_summary_part.added", summary_index=0, part=part | {"text": ""})
        yield self._event("reasoning_summary_text.delta", summary_index=0, delta=text)
        yield self._event("reasoning_summary_text.done", summary_index=0, text=text)
        yield self._event("reasoning_summary_part.done", summary_index=0, part=part)
        yield self._finish(summary=[part], encrypted_content=encrypted_content)

    def text(self, chunks: list[str], phase: str) -> Stream:
        return self._message("output_text", "text", chunks, phase, annotations=[], logprobs=[])

    def refusal(self, chunks: list[str]) -> Stream:
        return self._message("refusal", "refusal", chunks, "final_answer")

    def call(self, call: Call, *, complete: bool) -> Stream:
        arguments = call.arguments
        yield self._begin("function_call", "fc_", call_id=new_id("call_"), name=call.name, arguments="")
        for half in halves(arguments):
            yield self._event("function_call_arguments.delta", delta=half)
        yield self._event("function_call_arguments.done", name=call.name, arguments=arguments)
        yield self._finish(arguments=arguments, status="completed" if complete else "incomplete")

    def _message(self, kind: str, field: str, chunks: list[str], phase: str, **extra: object) -> Stream:
        whole = {field: "".join(chunks)}
        part = {"type": kind, **extra, **whole}
        yield self._begin("message", "msg_", role="assistant", phase=phase, content=[])
        yield self._event("content_part.added", content_index=0, part=part | {field: ""})
        yield from paced(self._event(f"{kind}.delta", content_index=0, delta=c, logprobs=[]) for c in chunks)
        yield self._event(f"{kind}.done", content_index=0, logprobs=[], **whole)
        yield self._event("content_part.done", content_index=0, part=part)
        yield self._finish(content=[part])

    def _begin(self, kind: str, id_prefix: str, **fields: object) -> JsonObject:
        self._item = {"type": kind, "id": new_id(id_prefix), "status": "in_progress", **fields}
        return {"type": "response.output_item.added", "output_index": len(self.items), "item": self._item}

    def _event(self, kind: str, **fields: object) -> JsonObject:
        place = {"item_id": self._item["id"], "output_index": len(self.items)}
        return {"type": f"response.{kind}", **place, **fields}

    def _finish(self, **fields: object) -> JsonObject:
        item = {**self._item, "status": "completed", **fields}
        self.items.append(item)
        return {"type": "response.output_item.done", "output_index": len(self.items) - 1, "item": item}
