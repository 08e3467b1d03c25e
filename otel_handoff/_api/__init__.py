"""The decorators, context managers and calls that an app's own code uses.

`decorators`, `blocks` and `notes` are the public faces. Each turns its arguments into a `Definition`, once. Each call
or block is then an `Execution`: it starts a span, has `payloads` check what goes in and out, and fills in the span's
record itself, so no dialect reads it. `wrappers` and `stand_in` keep a decorated thing what it was, and `switching`
puts the context back. Only `ContractError` is ever raised.
"""
