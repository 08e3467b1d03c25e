# The `otel-handoff` command, for the demo and for `serve`.
FROM python:3.13-slim
RUN --mount=type=bind,target=/src pip install --no-cache-dir "/src[serve]" \
    && useradd --create-home --uid 10001 handoff
USER 10001
WORKDIR /home/handoff
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["otel-handoff"]
CMD ["--help"]
