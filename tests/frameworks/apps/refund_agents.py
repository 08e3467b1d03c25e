"""One billing agent in each of three frameworks, on the real OpenAI client, with no tracing code.

Usage: refund_agents.py haystack|dspy|semantic_kernel. It serves two requests.
"""

import asyncio
import os
import sys

import loopback  # noqa: F401


def lookup_order(order: str) -> str:
    """Finds an order."""
    return "20 euros"


def haystack(request):
    from haystack import Pipeline
    from haystack.components.agents import Agent
    from haystack.components.generators.chat import OpenAIChatGenerator
    from haystack.dataclasses import ChatMessage
    from haystack.tools import tool

    pipeline, model = Pipeline(), OpenAIChatGenerator(model="gpt-4o-mini", max_retries=0)
    pipeline.add_component("Billing", Agent(chat_generator=model, tools=[tool(lookup_order)]))
    return pipeline.run({"Billing": {"messages": [ChatMessage.from_user(request)]}})["Billing"]["last_message"].text


def dspy(request):
    import dspy

    class Billing(dspy.Module):
        def forward(self, request):
            dspy.Tool(lookup_order)(order=request)
            url = os.environ["OPENAI_BASE_URL"]
            model = dspy.LM("openai/gpt-4o-mini", model_type="chat", cache=False, num_retries=0, api_base=url)
            return model(request)[0]

    return Billing()(request=request)


def semantic_kernel(request):
    from openai import AsyncOpenAI
    from semantic_kernel.agents import ChatCompletionAgent
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.functions import KernelPlugin, kernel_function

    async def answer():
        async with AsyncOpenAI(max_retries=0) as client:
            model = OpenAIChatCompletion(ai_model_id="gpt-4o-mini", async_client=client)
            plugin = KernelPlugin(name="shop", functions=[kernel_function(lookup_order)])
            return await ChatCompletionAgent(name="Billing", service=model, plugins=[plugin]).get_response(request)

    return asyncio.run(answer())


for order in ("A-17", "B-4"):
    try:
        print(globals()[sys.argv[1]](order))
    except Exception as error:
        print("Sorry.")
        print(repr(error), file=sys.stderr)
