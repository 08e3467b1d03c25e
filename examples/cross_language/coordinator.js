// Researches a fact, then has a Python service write a sentence of it. It uses the OpenTelemetry SDK and nothing else.
import { context, propagation, SpanKind, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

const WRITER_URL = process.env.WRITER_URL ?? "http://127.0.0.1:8100";
const fixed = process.argv.includes("--fixed");

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "coordinator" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
const tracer = trace.getTracer("coordinator");

function traced(name, options, work) {
  return tracer.startActiveSpan(name, options, (span) => work().finally(() => span.end()));
}

function research() {
  const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "research" };
  return traced("invoke_agent research", { attributes }, async () => ({
    fact: "is the highest mountain above sea level",
    source: "atlas",
  }));
}

function write(subject, fact) {
  return traced("GET /write", { kind: SpanKind.CLIENT }, async () => {
    const headers = {};
    propagation.inject(context.active(), headers);
    const response = await fetch(`${WRITER_URL}/write?${new URLSearchParams({ subject, fact })}`, { headers });
    return response.text();
  });
}

const attributes = { "gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "fact-sheet" };
const sentence = await traced("invoke_workflow fact-sheet", { attributes }, async () => {
  const found = await research();
  return write("Mount Everest", fixed ? found.fact : found); // The bug: the whole object, not its `fact`.
});
console.log(sentence);
await provider.shutdown();
