import quiet_failures as app
from strands import Agent, tool
from strands.models.openai import OpenAIModel


def ask(name, tools, request):
    model = OpenAIModel(client_args={"base_url": app.URL}, model_id=name)
    agent = Agent(model, name=name, system_prompt=app.INSTRUCTIONS, tools=[*map(tool, tools)], callback_handler=None)
    return str(agent(request, limits={"turns": app.TURNS}))


def clerk(request: str) -> str:
    """Asks the clerk."""
    return ask("clerk", [app.find_order, app.refund], request)


app.record_all("strands", lambda team: ask("lead", [clerk], app.REQUEST) if team else clerk(app.REQUEST))
