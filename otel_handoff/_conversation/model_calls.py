"""Finds a model call's messages, tools and finish reason among a span's attributes and events."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Generic, Literal, TypeVar

from otel_handoff._conversation.chat_messages import Message, ToolCall, ToolResult, read_message, read_reply
from otel_handoff._conversation.history import FLAT_PROMPTS, FLAT_REPLIES, NO_MESSAGES, History, flat_history
from otel_handoff._conversation.offers import Tool, read_tools
from otel_handoff._conversation.recorded import SDK_ATTRIBUTE_LIMIT, Capture, first, last_event, read_recorded
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

Finish = Literal["", "stop", "tool_calls", "length", "content_filter", "malformed_call", "error"]
"""Why a model stopped. It is empty where the span does not say, or gives a reason that is none of these."""

MAX_CALLS = 16
"""Of one reply's tool calls, and of the results that are new to one prompt, so many are checked."""

_REASONS: dict[Finish, str] = {
    "stop": "stop end_turn stop_sequence complete completed eos",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded token_limit",
    "content_filter": "content_filter content_filtered guardrail_intervened refusal safety image_safety recitation"
    " blocklist prohibited_content image_prohibited_content spii error_toxic",
    "malformed_call": "malformed_function_call unexpected_tool_call malformed_tool_use malformed_model_output",
    "error": "error",
}
_FINISHES = {word: finish for finish, words in _REASONS.items() for word in words.split()}
_FINISH_KEYS = (
    "gen_ai.response.finish_reasons",
    "llm.finish_reason",
    "gen_ai.response.finish_reason",
    "ai.response.finishReason",
    "ai.finishReason",
    "llm.response.finish_reason",
    "llm.response.stop_reason",
    "anthropic.message.stop_reason",
)
_SIDES = (
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),  # Phoenix adds an empty `output.value` to it.
    ("input.value", "output.value"),
    ("ai.prompt.messages", "ai.response.object"),
    ("ai.prompt", "ai.response.text"),
    ("gen_ai.prompt", "gen_ai.completion"),
    ("langfuse.observation.input", "langfuse.observation.output"),
    ("mlflow.spanInputs", "mlflow.spanOutputs"),
    ("request_data", "response_data"),
    ("haystack.agent.step.llm.input", "haystack.agent.step.llm.output"),
)
"""Attributes that hold all that a call was given, and all that it gave. An event may hold them in the span's place."""
_GIVEN, _GAVE = zip(*_SIDES, strict=True)
_INSTRUCTIONS = "gen_ai.system_instructions"
_VERCEL_REPLY = frozenset({"ai.response.toolCalls", "ai.response.text", "ai.response.object"})
_MESSAGE_KEYS = _VERCEL_REPLY.union(
    _GIVEN, _GAVE, [_INSTRUCTIONS], *(layout.opening_keys for layout in FLAT_PROMPTS + FLAT_REPLIES)
)
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_SETTINGS = ("llm.invocation_parameters", "langfuse.observation.model.parameters")
_PROVIDER_KEYS = ("previous_response_id", "previous_interaction_id", "conversation", "cached_content", "cachedContent")
_PROVIDER_FIELD = re.compile(rf'"(?:{"|".join(_PROVIDER_KEYS)}|conversation_id|previousResponseId)": ?["{{]')
_PROVIDER_ATTRIBUTES = (
    "gen_ai.request.previous_response_id",
    "gen_ai.request.previous_response.id",
    "gen_ai.thread.id",
)

_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_MAX_TOKENS = re.compile(r'"max_(?:completion_|output_)?tokens": ?(\d{1,9})')
_STREAMED = re.compile(r'"stream": ?true')
_NO_TOOL_CHOICE = re.compile(r'"tool_choice": ?"none"')
_MAX_ITERATIONS = re.compile(r'"max_iter": ?(\d{1,9})')
_INNER_MESSAGES = re.compile(r'"inner_messages": ?\[\{')
_ANNOTATIONS = re.compile(r'"annotations": ?\{')
_TOOL_NAMES = ("gen_ai.agent.tools", "smolagents.tools_names")
_PRINTED_TOOL = re.compile(r"""(?:\[|", )"name='([^']{1,64})' description=""")

_NESTED = (list, tuple, dict)

_T = TypeVar("_T")


class _once(Generic[_T]):
    """`functools.cached_property`, without the lock that Python 3.11 shares among all instances."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _T:
        setattr(instance, self._name, value := self._compute(instance))
        return value


def finish_of(reason: Any) -> Finish:
    """A provider's finish reason in our words. Of several choices, one that ended well is enough."""
    if isinstance(reason, str):
        return _FINISHES.get(reason.strip('[]"').rpartition(".")[2].lower().replace("-", "_"), "") if reason else ""
    finish: Finish = ""
    for item in reason[:16] if isinstance(reason, (list, tuple)) else ():
        if isinstance(item, str) and (finish := finish_of(item)) in ("stop", "tool_calls"):
            break
    return finish


@lru_cache(maxsize=8192)
def _is_prompt_text(key: str) -> bool:
    return key not in _GAVE and not key.startswith(("llm.output_", "gen_ai.completion", "ai.response.", "handoff."))


def _whole_number(value: Any) -> int:
    is_digits = isinstance(value, str) and value.isdecimal() and len(value) < 10
    return int(value) if is_digits or isinstance(value, int) else 0


def may_hold_messages(span: Span) -> bool:
    """False if a span surely has no prompt, instructions or reply, as most agents' have none."""
    attributes = span.attributes
    return bool(span.events) or len(attributes) >= SDK_ATTRIBUTE_LIMIT or not _MESSAGE_KEYS.isdisjoint(attributes)


class Conversation:
    """One model call, or one agent's span that records messages as a model call's does.

    Each part is read when it is first asked for. None raises, whatever the span holds.
    """

    def __init__(self, span: Span, limit: int) -> None:
        self._span, self._attributes, self._limit = span, span.attributes, limit

    # What it was given

    @_once
    def history(self) -> History:
        """Every message that it was given. Reading them all costs as much as the chat is long: prefer `latest`."""
        attributes, raw = self._attributes, self._find(_GIVEN)
        # Only these keep a tool message's status, which the flat attributes lose.
        richer = isinstance(raw, str) and raw.startswith(('{"messages": [[{"lc"', '{"messages":[[{"lc"'))
        flat = None
        if not richer and "gen_ai.input.messages" not in attributes:
            flat = flat_history(attributes, FLAT_PROMPTS)
            if flat is not None and flat.capture == "whole":
                return flat
        if raw is ABSENT and flat is None and self._span.events:
            return self._history_in_events()
        whole = History.of(raw, self._limit)
        if richer and not whole:
            flat = flat_history(attributes, FLAT_PROMPTS)
        return whole if flat is None or whole else flat

    @_once
    def instructions(self) -> str:
        """The system prompt, whether it stands apart or opens the history."""
        history = self.history
        if (apart := self._find((_INSTRUCTIONS,))) is not ABSENT:
            apart = read_recorded(apart, self._limit)[0]
        if apart is ABSENT and history.request:
            apart = history.field("system", "instructions", "system_instruction")
            if apart is ABSENT and isinstance(config := history.field("config"), dict):
                apart = config.get("system_instruction", ABSENT)
        texts = [] if apart is ABSENT else [read_message(apart, "system").text]
        for message in history:
            if message.role != "system":
                break
            texts.append(message.text)
        return "\n".join(filter(None, texts))

    @_once
    def latest(self) -> list[Message]:
        """What is new to this call: the model's previous reply and all after it, or the whole of a first prompt.

        It leaves out the instructions that open the history.
        """
        history = self.history
        found: list[Message] = []
        for index in reversed(range(count := len(history))):
            message = history[index]
            # One reply's calls may each be a message of their own.
            if found and found[-1].role == "assistant" and not (message.calls and found[-1].calls):
                break
            found.append(message)
        if len(found) == count:
            while found and found[-1].role == "system":
                found.pop()
        return found[::-1]

    @_once
    def new_results(self) -> list[tuple[ToolCall, ToolResult]]:
        """The first few results in `latest`, each with the call that it answers."""
        latest = self.latest
        if len(latest) < 2 or not (results := [result for message in latest for result in message.results]):
            return []
        calls = [asked for message in latest for asked in message.calls]
        by_id = {asked.id: asked for asked in calls if asked.id}
        pairs = []
        for place, result in enumerate(results[:MAX_CALLS]):
            asked = by_id.get(result.call_id)
            if asked is None:  # Some conventions have no ids, and some record two different ones.
                asked = calls[place] if len(calls) == len(results) else ToolCall(result.call_id, result.name)
            pairs.append((asked, result))
        return pairs

    @_once
    def tools(self) -> dict[str, Tool]:
        """The tools and handoffs on offer, by name. It is empty too unless all of them can be read."""
        offered = {tool.name: tool for tool in self._offers()}
        return {} if "" in offered else offered

    @_once
    def kept_by_provider(self) -> bool:
        """Whether the provider holds earlier messages, so that `history` is only the end of what the model saw."""
        attributes, history = self._attributes, self.history
        if any(attributes.get(key) for key in _PROVIDER_ATTRIBUTES) or history.field(*_PROVIDER_KEYS) is not ABSENT:
            return True
        settings = (attributes.get(key) for key in (*_SETTINGS, "output.value", "ai.request.providerOptions"))
        if any(isinstance(text, str) and _PROVIDER_FIELD.search(text) for text in settings):
            return True
        return next((message.role for message in history if message.role != "system"), "") == "tool"

    @_once
    def seems_cut(self) -> bool:
        """Whether a part may be missing. The SDK's limit on length leaves no mark but a round length."""
        longest = max([value for value in self._attributes.values() if isinstance(value, str)], key=len, default="")
        is_round = len(longest) >= 100 and (len(longest) % 50 == 0 or len(longest).bit_count() == 1)
        return (is_round and not longest.endswith(("}", "]"))) or self.history.capture == "cut"

    def annotations_of(self, name: str) -> Any:
        """MCP's hints about a tool on offer, or None."""
        tool = self.tools.get(name)
        if tool is not None and tool.annotations is not None:
            return tool.annotations
        settings = self._attributes.get("model_request_parameters")  # Pydantic AI has them only here.
        listed = read_tools(settings) if isinstance(settings, str) and _ANNOTATIONS.search(settings) else ()
        return next((tool.annotations for tool in listed if tool.name == name), None)

    def written_history(self) -> str:
        """The history as the span spells it, for a quick search."""
        raw = self._find(_GIVEN)
        return raw if isinstance(raw, str) else "".join(self.recorded_prompt())

    def recorded_prompt(self) -> list[str]:
        """All that it was given as the span spells it, tools included. Searching these is far quicker than parsing."""
        texts = [
            str(value)
            for key, value in self._attributes.items()
            if (_is_prompt_text(key) if isinstance(value, str) else key not in _GAVE and isinstance(value, _NESTED))
        ]
        for event in self._span.events:
            if event.name != "gen_ai.choice":
                texts += [str(value) for key, value in event.attributes.items() if key not in _GAVE]
        return texts

    # What it gave

    def _read_reply(self) -> tuple[Message | None, Capture]:
        attributes, raw = self._attributes, self._find(_GAVE)
        if not attributes.keys().isdisjoint(_VERCEL_REPLY):
            return self._vercel_reply(raw)
        if raw is ABSENT and (choice := last_event(self._span, "gen_ai.choice")) is not None:
            said, capture = read_recorded(choice.get("message", ABSENT), self._limit)
            said = said if isinstance(said, list) else choice.get("message")
            message = {"role": "assistant", "content": said, "finish_reason": choice.get("finish_reason")}
            return read_reply(message) if capture == "whole" else None, capture
        is_quoted = raw is attributes.get("output.value") and attributes.get("output.mime_type") == "application/json"
        value, capture = read_recorded(raw, self._limit, is_json=is_quoted)
        reply = None if value is ABSENT else read_reply(value)
        # A whole response has more than the flat attributes: rejected calls, and some ids and arguments.
        is_poor = reply is None or isinstance(value, str) or not (reply.calls or reply.text)
        if is_poor and (flat := flat_history(attributes, FLAT_REPLIES)) is not None:
            reply = _joined(list(flat), reply if isinstance(value, (dict, list)) else None)
        if reply is not None and 0 < len(reply.text) < 80 and read_recorded(reply.text, self._limit)[1] == "redacted":
            return None, "redacted"
        return reply, "whole" if reply is not None else "absent" if capture == "whole" else capture

    @_once
    def reply(self) -> Message | None:
        """What the model said and asked for, as one message. None if that was not recorded, which is not silence."""
        return self._read_reply()[0]

    @property
    def reply_capture(self) -> Capture:
        """Why there is no reply, if there is none. `history.capture` says the same of the prompt."""
        return self._read_reply()[1]

    @_once
    def calls(self) -> tuple[ToolCall, ...]:
        """The tools and handoffs that it asked for."""
        return self.reply.calls if self.reply is not None else ()

    @_once
    def finish(self) -> Finish:
        """Why it stopped. Most spans say so even with content off."""
        stated = finish_of(self._find(_FINISH_KEYS))
        if stated not in ("", "stop", "error"):
            return stated
        # An instrumentor may write `stop` or `error` for a reason that it does not know.
        own = finish_of(self.reply.finish if self.reply is not None else self._find(("finish_reason",)))
        found = own if own not in ("", "stop") else stated or own
        if not found and 0 < self.max_tokens <= _whole_number(self._find(_OUTPUT_TOKENS)):
            return "length"
        return found

    @property
    def seems_abandoned(self) -> bool:
        """Whether its stream was left before the end, which brings the finish reason and the count of tokens."""
        return not self.finish and self._find(_OUTPUT_TOKENS) is ABSENT and self._setting(_STREAMED) is not None

    # How it was set up

    @_once
    def max_tokens(self) -> int:
        """The cap on the reply's tokens; zero if none is recorded."""
        found = self._setting(_MAX_TOKENS)
        return int(found[1]) if found else _whole_number(self._attributes.get("gen_ai.request.max_tokens"))

    @property
    def tools_forbidden(self) -> bool:
        """Whether the model was told to call no tool."""
        stated = self._find(("ai.prompt.toolChoice", "gen_ai.request.tool_choice"))
        return stated in ("none", '{"type":"none"}') or self._setting(_NO_TOOL_CHOICE) is not None

    # What an agent's span says of all its turns

    @property
    def turn_limit(self) -> int:
        """How many turns the agent may take; zero if its span does not say."""
        attributes = self._attributes
        if "task_key" in attributes and (found := _MAX_ITERATIONS.search(str(attributes.get("input.value")))):
            return int(found[1])
        return _whole_number(attributes.get("smolagents.max_steps"))

    @property
    def out_of_turns(self) -> bool:
        """Whether the framework says that a limit on its turns or tokens ended it."""
        reason = self._find(("finish_reason", *_FINISH_KEYS))
        reason = reason[-1] if isinstance(reason, list | tuple) and reason else reason
        return isinstance(reason, str) and reason.startswith("limit_")

    @_once
    def transcript(self) -> History:
        """The messages of an agent whose model calls have no spans: CrewAI's, and AutoGen's calls and results."""
        attributes = self._attributes
        if "crew_key" in attributes and '"messages"' in (kept := str(attributes.get("output.value"))):
            return History.of(kept, self._limit)
        if "message" in attributes and _INNER_MESSAGES.search(kept := str(attributes["message"])):
            carried = read_recorded(kept, self._limit)[0]
            if isinstance(carried, dict) and isinstance(response := carried.get("response"), dict):
                return History.of(response.get("inner_messages", ABSENT), self._limit)
        return NO_MESSAGES

    # Where these are kept

    def _find(self, keys: tuple[str, ...]) -> Any:
        attributes = self._attributes
        for key in keys:  # Google's ADK writes `{}` for "off".
            if key in attributes and (value := attributes[key]) is not None and value != "{}":
                return value.decode(errors="replace") if isinstance(value, bytes) else value
        for event in self._span.events:
            if (value := first(event.attributes, *keys)) is not ABSENT:
                return value
        return ABSENT

    def _setting(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        settings = self._find(_SETTINGS)
        return pattern.search(settings) if isinstance(settings, str) else None

    def _history_in_events(self) -> History:
        events = [event for event in self._span.events if event.name in _MESSAGE_EVENTS]

        def fetch(index: int) -> Any:
            fields = events[index].attributes
            content = read_recorded(fields.get("content", ABSENT), self._limit)[0]
            if content is ABSENT and "content" in fields:
                return ABSENT
            role = fields.get("role") or _MESSAGE_EVENTS[events[index].name]
            return {**fields, "role": role, "content": content if isinstance(content, list) else fields.get("content")}

        is_full = len(self._span.events) >= 128  # The SDK keeps so many by default, and drops the oldest.
        return History(len(events), fetch, "absent" if not events else "cut" if is_full else "whole")

    def _vercel_reply(self, text: Any) -> tuple[Message | None, Capture]:
        calls, capture = read_recorded(self._attributes.get("ai.response.toolCalls", []), self._limit)
        if isinstance(text, str) and capture == "whole":
            capture = read_recorded(text, self._limit)[1]
        if capture != "whole":
            return None, capture
        return read_message({"content": text, "tool_calls": calls}, "assistant"), "whole"

    def _offers(self) -> Iterator[Tool]:
        attributes = self._attributes
        if "llm.tools.0.tool.json_schema" in attributes or "llm.request.functions.0.name" in attributes:
            for index in range(len(attributes)):
                if (definition := attributes.get(f"llm.tools.{index}.tool.json_schema")) is None:
                    here = f"llm.request.functions.{index}"
                    if f"{here}.name" not in attributes:
                        return
                    definition = {key: attributes.get(f"{here}.{key}") for key in ("name", "parameters", "description")}
                yield from read_tools(definition) or (Tool(""),)
            return
        listed = self._find(("gen_ai.tool.definitions", "ai.prompt.tools"))
        if listed is ABSENT:
            listed = self.history.field("tools", "config", "toolConfig")
        if listed is ABSENT and isinstance(settings := self._find(_SETTINGS), str) and '"tools"' in settings:
            listed = settings
        if listed is not ABSENT:
            yield from read_tools(listed)
        elif isinstance(names := read_recorded(self._find(_TOOL_NAMES), self._limit)[0], list | tuple):
            yield from (Tool(name) for name in names if isinstance(name, str))
        elif "crew_key" in attributes:
            yield from map(Tool, _PRINTED_TOOL.findall(str(attributes.get("input.value"))))


def _joined(messages: list[Message], response: Message | None) -> Message:
    """One reply from flat attributes, with what only the whole response says of it."""
    reply = Message("assistant", has_more=response is not None and response.has_more)
    for message in messages:
        reply.text = message.text or reply.text
        reply.calls += message.calls
        reply.has_more |= message.has_more
    reply.finish = (response.finish if response is not None else "") or messages[0].finish
    if response is not None and not reply.calls:
        reply.text = reply.text or response.text
    return reply
