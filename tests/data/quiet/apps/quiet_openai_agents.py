import quiet_failures as app
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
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


app.record_all("openai_agents", run)
