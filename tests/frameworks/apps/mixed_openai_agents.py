import asyncio

import decorated
from agents import Runner, function_tool, set_trace_processors


def scenarios(example):
    billing = example["billing"].clone(tools=[*map(function_tool, (decorated.lookup_order, decorated.issue_refund))])
    asyncio.run(decorated.serve(lambda order: Runner.run(billing, order)))


def instrument_by_hand(provider):
    import agents
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    set_trace_processors([])
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=False)
    agents.set_trace_processors = lambda processors: None  # The example's call would now remove the app's own.
