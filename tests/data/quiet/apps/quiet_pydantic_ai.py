import quiet_failures as app
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits

Agent.instrument_all()


async def ask(name, tools, request):
    model = OpenAIChatModel(name, provider=OpenAIProvider(base_url=app.URL))
    agent = Agent(model, name=name, instructions=app.INSTRUCTIONS, tools=tools)
    return (await agent.run(request, usage_limits=UsageLimits(request_limit=app.TURNS))).output


async def clerk(request: str) -> str:
    """Asks the clerk."""
    return await ask("clerk", [app.find_order, app.refund], request)


app.record_all("pydantic_ai", lambda team: ask("lead", [clerk], app.REQUEST) if team else clerk(app.REQUEST))
