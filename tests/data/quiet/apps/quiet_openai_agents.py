import quiet_failures as app
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from agents.handoffs import handoff
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)


def agent(name, tools):
    model = OpenAIChatCompletionsModel(name, AsyncOpenAI(base_url=app.URL))
    return Agent(name, instructions=app.INSTRUCTIONS, model=model, tools=tools)


async def run(team):
    clerk = agent("clerk", [function_tool(app.find_order), function_tool(app.refund)])
    first = agent("lead", [clerk.as_tool("clerk", "Asks the clerk.")]) if team else clerk
    handlers = {"max_turns": lambda _: "Please try again later."}
    return (await Runner.run(first, app.REQUEST, max_turns=app.TURNS, error_handlers=handlers)).final_output


async def handed(**options):
    lead = agent("lead", [])
    lead.handoffs = [handoff(agent("clerk", [function_tool(app.find_order)]), **options)]
    return (await Runner.run(lead, app.REQUEST)).final_output


async def ended_by(tools, **options):
    return (await Runner.run(agent("clerk", tools).clone(**options), app.REQUEST)).final_output


TO_CLERK = app.call("transfer_to_clerk", {})
APPROVAL = [function_tool(app.find_order), function_tool(app.refund, needs_approval=True)]
app.scenario("handoff_says_nothing", handed, lead=[TO_CLERK], clerk=[app.say("")])
app.scenario("handoff_as_text", handed, lead=[app.say("functions.transfer_to_clerk()")])
app.scenario("direct_ok", lambda: ended_by(APPROVAL, tool_use_behavior="stop_on_first_tool"), clerk=[app.FIND])
app.scenario("waits", lambda: ended_by(APPROVAL), clerk=[app.both(app.FIND, app.call("refund", {"order_id": 17}))])
app.record_all("openai_agents", run)
