import quiet_failures as app
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor

CrewAIInstrumentor().instrument()


def ask(name, tools, request):
    model = LLM(model=f"openai/{name}", base_url=app.URL, provider="openai")
    tools = [tool(each.__name__)(each) for each in tools]
    agent = Agent(role=name, goal="Help", backstory=app.INSTRUCTIONS, llm=model, tools=tools, max_iter=app.TURNS)
    task = Task(name="help", description=request, expected_output="Text", agent=agent)
    return Crew(name="desk", agents=[agent], tasks=[task], cache=False, tracing=False).kickoff().raw


def clerk(request: str) -> str:
    """Asks the clerk."""
    return ask("clerk", [app.find_order, app.refund], request)


app.record_all("crewai", lambda team: ask("lead", [clerk], app.REQUEST) if team else clerk(app.REQUEST))
