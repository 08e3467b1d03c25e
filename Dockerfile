# The `otel-handoff` command, for the demo and for `serve`.
# It is built from the clone, or from the wheel that `otel-handoff stack` writes beside this file.
FROM python:3.13-slim
RUN --mount=type=bind,target=/src \
    pip install --no-cache-dir "$(ls /src/otel_handoff-*.whl 2>/dev/null || echo /src)[serve]" \
    && useradd --create-home --uid 10001 handoff
USER 10001
WORKDIR /home/handoff
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["otel-handoff"]
CMD ["--help"]
