"""Tells a framework's internals from its user's states by the shape of a trace, whatever the framework.

A state is something that the app's author named. The dialects say what each span is by itself, and leave a hint or
some evidence where that is not the last word. These rules then look at the spans around it.
"""

import re
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from string import digits
from typing import Any

from otel_handoff._dialects.base import GENERIC, as_handoff, as_step
from otel_handoff._dialects.span_names import words
from otel_handoff._engine.records import BY_START, Record

MILLISECOND = 1_000_000
MAX_ANCESTORS = 200
MAX_NUMBERED = 8
"""Unnamed agents that one run tells apart. More are likely one agent whose instructions change."""
_LOOK_AHEAD = 32
"""How many later steps are searched for a handoff's target, so that the cost of a tool is bounded."""

_STOCK_NAMES = frozenset({"agent", "invoke_agent", "run", "unknown", "unnamed", "unnamed_agent", "default_agent"})
_PASSES_ON = re.compile(r"(?:transfer|hand_?(?:off|over))(?:_back)?_?to_?(.+)", re.IGNORECASE)
_HANDOFF_WORD = re.compile(r"hand_?(?:off|over)", re.IGNORECASE)
_AGENT_ARGUMENT = re.compile(
    r"(?:(?:sub|target|to|next)_?)?(?:agent|coworker|member|worker|assistant)_?(?:name|type|id)?", re.IGNORECASE
)


class Family:
    """A trace's records, in order of start, with the way up and down its tree."""

    def __init__(self, records: list[Record]) -> None:
        self.records = records
        self.by_id = {record.span_id: record for record in records}

    def ancestors(self, record: Record) -> Iterator[Record]:
        """The nearest first."""
        above = record
        for _ in range(MAX_ANCESTORS):  # Damaged input may hold a circle.
            parent = self.by_id.get(above.parent_id)
            if parent is None or parent is record:
                return
            yield (above := parent)

    def step_above(self, record: Record) -> Record | None:
        for above in self.ancestors(record):
            if above.role == "step":
                return above
        return None

    def work_by_step(self) -> dict[str, list[Record]]:
        """The steps and model calls that each step holds, by its span id. The run's own are under ""."""
        work: dict[str, list[Record]] = {}
        for record in self.records:
            if record.role in ("step", "model"):
                above = self.step_above(record)
                work.setdefault(above.span_id if above else "", []).append(record)
        return work


def as_stock_agent(record: Record, name: str) -> None:
    """An agent under the name that its framework gives to every agent that has none."""
    as_step(record, "agent", name)
    record.hint("stock")


def as_agent(record: Record, name: str) -> None:
    if name.casefold() in _STOCK_NAMES:
        as_stock_agent(record, "agent" if name == "run" else name)
    else:
        as_step(record, "agent", name)


def note_set_up(agent: Record, *settings: Any) -> None:
    """Keeps two bytes of a checksum of an unnamed agent's tools and instructions, to tell it from another."""
    if agent.hinted("stock") and any(settings):
        agent.keep("set_up", f"{zlib.crc32(ascii(settings).encode()) & 0xFFFF:04x}")


def note_arguments(tool: Record, arguments: Any) -> None:
    """Keeps, of a tool's arguments, that one of them picks an agent."""
    if isinstance(arguments, dict) and any(map(_AGENT_ARGUMENT.fullmatch, map(str, arguments))):
        tool.keep("picks_agent")


def level_clocks(records: list[Record]) -> None:
    """JavaScript cuts a span's start to the millisecond but not its end, so steps in a row would seem to overlap."""
    if coarse := [record for record in records if record.dialect and not record.start % MILLISECOND]:
        # A finer clock also meets a whole millisecond now and then.
        finer = {record.service for record in records if record.dialect and record.start % MILLISECOND}
        for record in coarse:
            if record.service not in finer:
                record.end -= record.end % MILLISECOND


def mend(records: list[Record]) -> list[Record]:
    """Applies every rule to a trace's records, in order of start. Returns those that may have a new name."""
    _fold_private_agents(records)
    family = Family(records)
    _adopt_lost_calls(family)
    foreign = [record for record in records if record.role == "step" and record.dialect]
    agents = [record for record in foreign if record.kind != "tool"]
    if agents and len(agents) < len(foreign):
        tools = [record for record in foreign if record.kind == "tool" and not record.side_effect]
        work = family.work_by_step()
        _drop_answers(tools)
        _dissolve_delegations(tools, work, family)
        _settle_handoffs(tools, work, family)
    if unnamed := [agent for agent in agents if agent.hinted("stock") and not agent.alias]:
        _tell_apart(unnamed, family)
    _update_senders(foreign, family)
    return unnamed + [record for record in foreign if record.role == "handoff"]


def _adopt_lost_calls(family: Family) -> None:
    """A framework may never end the turn in which its model raised. The call is then of the agent that was at work."""
    lost = [r for r in family.records if r.role == "model" and r.parent_id and r.parent_id not in family.by_id]
    for call in lost[-_LOOK_AHEAD:]:
        at_work = [r for r in family.records if r.kind == "agent" and r.dialect == call.dialect and r.encloses(call)]
        above = {record.span_id for record in family.ancestors(at_work[-1])} if at_work else None
        if above is not None and all(agent.span_id in above for agent in at_work[:-1]):  # Else they ran side by side.
            call.parent_id = at_work[-1].span_id


def _calls_a_model(step: Record, work: dict[str, list[Record]]) -> bool:
    return any(record.role == "model" for record in work.get(step.span_id, ()))


def _fold_private_agents(records: list[Record]) -> None:
    """An agent such as `_Tool_Executor` is the framework's own, and runs the tools that the agent before it asked for.

    It is a part of that agent's step, and so is the turn in which that agent then reads the results.
    """
    private = {r.span_id for r in records if r.kind == "agent" and r.dialect in GENERIC and r.name.startswith("_")}
    latest: dict[str, tuple[Record, bool]] = {}  # By parent: the last agent, and whether its tools have just run.
    for record in (r for r in records if r.role == "step" and r.kind == "agent") if private else ():
        siblings = record.parent_id
        owner, resumes = latest.get(siblings, (None, False))
        is_private = record.span_id in private
        follows = owner is not None and owner.ending == "well" and owner.end <= record.start
        if owner is None or not (follows and (is_private or (resumes and record.name == owner.name))):
            latest[siblings] = record, False
            continue
        record.parent_id, record.role = owner.span_id, "other" if is_private else record.role
        owner.end_like(record)
        latest[siblings] = owner, is_private


def _drop_answers(tools: list[Record]) -> None:
    """Many frameworks have their model give its answer by calling a tool. A framework's own dialect knows better."""
    for tool in tools:
        if tool.dialect in GENERIC and tool.name in ("final_answer", "final_result") and tool.ending == "well":
            tool.role = "other"


def _dissolve_delegations(tools: list[Record], work: dict[str, list[Record]], family: Family) -> None:
    """A tool that only runs whichever agent its arguments pick is the framework's way to hand over, and no state.

    So is one whose name is only made of its agent's, as `task_writer` is. Any other was named by the app's author.
    """
    for tool in tools:
        inside = work.get(tool.span_id, [])
        if not inside or any(record.role != "step" or record.kind != "agent" for record in inside):
            continue
        if not (tool.kept("picks_agent") or tool.hinted("delegates") or _is_named_after(tool, inside[0])):
            continue
        if tool.ending == "well" or any(agent.ending != "well" for agent in inside):  # Else it failed by itself.
            tool.role, caller = "other", family.step_above(tool)
            for agent in inside:  # Those that one model call asked for are parallel.
                agent.requests = (caller is not None and _calls_a_model(caller, work)) or None


def _is_named_after(tool: Record, agent: Record) -> bool:
    said, name = words(tool.given_name), words(agent.given_name)
    return any(said == (*affix, *name) for affix in (name, ("task",), ("transfer", "to"), ("handoff", "to")))


def _settle_handoffs(tools: list[Record], work: dict[str, list[Record]], family: Family) -> None:
    """A tool that passes control to an agent is a handoff, and no state, whatever it is called."""
    states = [record for record in family.records if record.role == "step" and record.kind != "tool"]
    by_words: dict[str, Record] = {}
    for tool in tools:
        if tool.ending != "well" or tool.role != "step":
            continue
        if stated := tool.kept("goes_to"):
            as_handoff(tool, stated, target_required=False)
            continue
        named = tool.hinted("target") or ((found := _PASSES_ON.search(tool.given_name)) and found[1])
        if spelt := "".join(words(named)) if named else "":
            by_words = by_words or {"".join(words(state.given_name)): state for state in states}
        target = (by_words.get(spelt) or by_words.get(spelt.rstrip(digits))) if spelt else None  # Some are numbered.
        if target is not None and tool.hinted("target") and tool.span_id in work:
            continue  # Its agent ran inside it, and control came back.
        caller = family.step_above(tool)
        if target is None and caller is not None and _is_last_act(tool, caller, work):
            first = bisect_left(states, tool.start, key=BY_START)
            target = _successor(tool, caller, states[first : first + _LOOK_AHEAD])
        if target is not None:
            as_handoff(tool, target.given_name, target_required=False)
        elif tool.hinted("target") and not tool.has_output and caller is not None and _is_last_act(tool, caller, work):
            as_handoff(tool, tool.hinted("target"), target_required=tool.target_required)


def _is_last_act(tool: Record, caller: Record, work: dict[str, list[Record]]) -> bool:
    last = work.get(caller.span_id, [tool])[-1]
    return tool.span_id not in work and (last is tool or last.start < tool.end)


def _successor(tool: Record, caller: Record, later: list[Record]) -> Record | None:
    """The agent that took over from the tool's caller, if the tool points to it."""
    target = next((state for state in later if state.start >= tool.end), None)
    if target is None or target.kind != "agent" or target.name == caller.name:
        return None
    said, name = words(tool.given_name), words(target.given_name)
    names_it = "to" in said and said[said.index("to") + 1 :][: len(name)] == name
    return target if names_it or tool.kept("picks_agent") or _HANDOFF_WORD.search(tool.name) else None


def _tell_apart(agents: list[Record], family: Family) -> None:
    """Keeps different agents that share a stock name from becoming one state.

    One that is all that a named step runs is that step. One that works for another agent, or is one role in a team,
    is `outer/name`. At the top of a run, those that are set up differently are numbered.
    """
    work = family.work_by_step()
    set_ups: dict[str, list[Any]] = {}
    for agent in agents:
        above = family.step_above(agent)
        if above is None:
            seen = set_ups.setdefault(agent.name, [])
            set_up = agent.kept("set_up") or agent.hinted("set_up")
            if set_up and set_up not in seen and len(seen) < MAX_NUMBERED:
                seen.append(set_up)
            if set_up in seen and (position := seen.index(set_up)):
                agent.name = f"{agent.name} {position + 1}"
        elif agent.hinted("role"):
            if above.dialect and above.name != agent.name and not above.name.endswith(f"/{agent.name}"):
                agent.name = f"{above.name}/{agent.name}"
            elif above.dialect:
                agent.name = above.name
        elif above.kind == "agent" and _calls_a_model(above, work):
            agent.name = f"{above.name}/{agent.name}"
        else:
            agent.name, agent.alias = above.name, above.alias


def _update_senders(steps: list[Record], family: Family) -> None:
    """A live tag names a predecessor as it was known then. Its span id says what has become of it."""
    for step in steps:
        sender = family.by_id.get(step.after_span_id) if step.after_span_id else None
        if sender is not None and sender.dialect:
            sender = sender if sender.role == "step" else family.step_above(sender)
            step.after, step.after_span_id = (sender.name, sender.span_id) if sender else ("", "")
