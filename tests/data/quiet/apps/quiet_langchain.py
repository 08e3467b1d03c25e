import quiet_failures as app
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor
from pydantic import BaseModel

LangChainInstrumentor().instrument()


def ask(name, tools, request):
    limit = [ModelCallLimitMiddleware(run_limit=app.TURNS)] if len(app.script["clerk"]) > app.TURNS else []
    model = ChatOpenAI(model=name, base_url=app.URL)
    agent = create_agent(model, tools, system_prompt=app.INSTRUCTIONS, name=name, middleware=limit)
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].content


def clerk(request: str) -> str:
    """Asks the clerk."""
    return ask("clerk", [app.find_order, app.refund], request)


class Verdict(BaseModel):
    refund: bool


def by_hand(route=tools_condition, **options):
    """The usual graph of a node for the model and a node for the tools."""
    tools = [app.find_order, app.refund]
    model = ChatOpenAI(model="clerk", base_url=app.URL, streaming=True).bind_tools(tools)
    graph = StateGraph(MessagesState).add_node("clerk", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools)).add_edge(START, "clerk").add_edge("tools", "clerk")
    graph.add_conditional_edges("clerk", route, ["tools", END])
    config = {"configurable": {"thread_id": "chat-1"}} if options else {"recursion_limit": 12}
    return graph.compile(**options).invoke({"messages": [("user", app.REQUEST)]}, config)["messages"][-1].content


def ended_by(**options):
    agent = create_agent(ChatOpenAI(model="clerk", base_url=app.URL), name="clerk", **options)
    return agent.invoke({"messages": [("user", app.REQUEST)]})["messages"][-1].content


app.scenario("graph_ok", by_hand, clerk=[app.FIND, app.DONE])
app.scenario("graph_silent_after_tool_ok", by_hand, clerk=[app.FIND, app.say("")])
app.scenario("graph_drops_the_call", lambda: by_hand(lambda _: END), clerk=[app.FIND])
app.scenario(
    "graph_waits_ok", lambda: by_hand(checkpointer=InMemorySaver(), interrupt_before=["tools"]), clerk=[app.FIND]
)
app.scenario("graph_unknown_tool", by_hand, clerk=app.SCRIPTS["unknown_tool"])
app.scenario("graph_goes_round", by_hand, clerk=[app.FIND])
app.scenario(
    "structured_ok",
    lambda: ended_by(response_format=ToolStrategy(Verdict)),
    clerk=[app.call("Verdict", {"refund": True})],
)
app.scenario("direct_ok", lambda: ended_by(tools=[tool(app.find_order, return_direct=True)]), clerk=[app.FIND])
app.record_all("langchain", lambda team: ask("lead", [clerk], app.REQUEST) if team else clerk(app.REQUEST))
