"""Reads what an instrumentation's spans say: which is a step, of what state, with which payloads.

A span is read in three passes.

1. `registry.Chooser` picks its dialect, by its instrumentation scope or else by the attributes that it carries. The
   dialect's `identify` gives the span's record a role and a name, and its `content` gives the payloads.
2. Once a trace is whole, each of its dialects' `repair` mends what only that framework's tree shows.
3. `structure.mend` then applies the rules that hold for every framework, such as that a tool which only delegates is
   no state.

A framework is named only in its own module, which has a `DIALECT`. `genai` and `openinference` read the two
conventions for any framework that has no module, and `configured` reads what the config describes.
"""
