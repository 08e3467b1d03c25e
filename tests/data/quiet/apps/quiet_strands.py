import quiet_failures as app
from pydantic import BaseModel
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import Swarm


def ask(name, tools, request):
    model = OpenAIModel(client_args={"base_url": app.URL}, model_id=name)
    agent = Agent(model, name=name, system_prompt=app.INSTRUCTIONS, tools=[*map(tool, tools)], callback_handler=None)
    return str(agent(request, limits={"turns": app.TURNS}))


def clerk(request: str) -> str:
    """Asks the clerk."""
    return ask("clerk", [app.find_order, app.refund], request)


class Verdict(BaseModel):
    refund: bool


def member(name):
    model = OpenAIModel(client_args={"base_url": app.URL}, model_id=name)
    return Agent(model, name=name, system_prompt=app.INSTRUCTIONS, callback_handler=None)


def swarm():
    return Swarm([member(name) for name in ("lead", "clerk", "courier")])(app.REQUEST).status


TO_CLERK, TO_COURIER = (
    app.call("handoff_to_agent", {"agent_name": n, "message": "Yours."}) for n in ("clerk", "courier")
)
app.scenario("swarm_ok", swarm, lead=[TO_CLERK, app.say("")], clerk=[app.SORRY])
app.scenario("swarm_says_nothing", swarm, lead=[TO_CLERK, app.say("Over.")], clerk=[app.say("")])
app.scenario(
    "swarm_two_handoffs",
    swarm,
    lead=[app.both(TO_COURIER, TO_CLERK), app.say("Over.")],
    clerk=[app.SORRY],
    courier=[app.SORRY],
)
app.scenario(
    "structured_ok",
    lambda: member("clerk")(app.REQUEST, structured_output_model=Verdict),
    clerk=[app.call("Verdict", {"refund": True})],
)
app.record_all("strands", lambda team: ask("lead", [clerk], app.REQUEST) if team else clerk(app.REQUEST))
