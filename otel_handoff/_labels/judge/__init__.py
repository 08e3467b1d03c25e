"""A model as labeller.

`prompt` loads the instructions. `question` quotes one run within a budget of characters, and checks the answer against
that run's states. `judging` asks a few questions at a time and saves each answer as it comes. `endpoint` is the HTTP
client, which waits out rate limits and drops what a server does not support. `context_window` tells when a request may
be too long for the model. Only `endpoint` and `judging` need the `judge` extra.
"""
