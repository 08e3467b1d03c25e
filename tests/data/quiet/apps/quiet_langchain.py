import quiet_failures as app
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()


def ask(name, tools, request):
    limit = [ModelCallLimitMiddleware(run_limit=app.TURNS)] if len(app.script["clerk"]) > app.TURNS else []
    model = ChatOpenAI(model=name, base_url=app.URL)
    agent = create_agent(model, tools, system_prompt=app.INSTRUCTIONS, name=name, middleware=limit)
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].content


def clerk(request: str) -> str:
    """Asks the clerk."""
    return ask("clerk", [app.find_order, app.refund], request)


app.record_all("langchain", lambda team: ask("lead", [clerk], app.REQUEST) if team else clerk(app.REQUEST))
