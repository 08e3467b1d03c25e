"""The decorators, context managers and calls that an app's own code uses."""
