import quiet_failures as app
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, Tool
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


class Verdict(BaseModel):
    refund: bool


async def streamed(**options):
    agent = Agent(OpenAIChatModel("clerk", provider=OpenAIProvider(base_url=app.URL)), name="clerk", **options)
    async with agent.run_stream(app.REQUEST) as result:
        return await result.get_output()


APPROVAL = {
    "tools": [app.find_order, Tool(app.refund, requires_approval=True)],
    "output_type": [str, DeferredToolRequests],
}
app.scenario("streamed_ok", lambda: streamed(tools=[app.find_order]), clerk=[app.FIND, app.DONE])
app.scenario("structured_ok", lambda: streamed(output_type=Verdict), clerk=[app.call("final_result", {"refund": True})])
app.scenario("waits", lambda: streamed(**APPROVAL), clerk=[app.both(app.FIND, app.call("refund", {"order_id": 17}))])
app.record_all("pydantic_ai", lambda team: ask("lead", [clerk], app.REQUEST) if team else clerk(app.REQUEST))
