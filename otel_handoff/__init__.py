"""Shows where a multi-agent system breaks, from its OpenTelemetry spans."""
