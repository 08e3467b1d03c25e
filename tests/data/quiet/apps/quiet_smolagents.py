import quiet_failures as app
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from smolagents import OpenAIModel, ToolCallingAgent, tool

SmolagentsInstrumentor().instrument()


def agent(name, **more):
    made = ToolCallingAgent(
        model=OpenAIModel(name, api_base=app.URL),
        name=name,
        description="Helps.",
        max_steps=app.TURNS,
        verbosity_level=-1,
        **more,
    )
    made.prompt_templates["system_prompt"] = app.INSTRUCTIONS
    made.prompt_templates["managed_agent"]["task"] = "{{task}}"
    made.prompt_templates["final_answer"] = {"pre_messages": "Answer now.", "post_messages": "{{task}}"}
    return made


def run(team):
    clerk = agent("clerk", tools=[tool(app.find_order), tool(app.refund)])
    return (agent("lead", tools=[], managed_agents=[clerk]) if team else clerk).run(app.REQUEST)


app.record_all("smolagents", run)
