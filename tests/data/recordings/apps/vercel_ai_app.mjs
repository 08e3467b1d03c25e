// The Vercel AI SDK with its own mock model. Copy this file beside the node_modules of a folder's versions.txt, then:
//   node vercel_ai_app.mjs OUT_FOLDER [legacy]
// `legacy` chooses LegacyOpenTelemetry on version 7. SECRET marks all that must not survive stripping.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { trace } from "@opentelemetry/api";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import * as ai from "ai";
import { z } from "zod";

const [out, legacy] = process.argv.slice(2);
const versionOf = (name) => JSON.parse(readFileSync(`node_modules/${name}/package.json`)).version;
const major = parseInt(versionOf("ai"));
const mocks = await import("ai/test");
const Mock = mocks.MockLanguageModelV4 ?? mocks.MockLanguageModelV3 ?? mocks.MockLanguageModelV2;

const exporter = new InMemorySpanExporter();
const resource = resourceFromAttributes({ "service.name": "recorded-app" });
new NodeTracerProvider({ resource, spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
if (major >= 7) {
  const otel = await import("@ai-sdk/otel");
  ai.registerTelemetry(legacy ? new otel.LegacyOpenTelemetry() : new otel.OpenTelemetry());
}

const pause = () => new Promise((done) => setTimeout(done, 5));
const usage = major < 6
  ? { inputTokens: 20, outputTokens: 5, totalTokens: 25 }
  : { inputTokens: { total: 20 }, outputTokens: { total: 5 } };
let calls = 0;

// Each turn is text, a list of [tool, arguments], or an error.
function model(turns) {
  async function next() {
    await pause();
    const turn = turns.shift();
    if (turn instanceof Error) throw turn;
    const reason = typeof turn === "string" ? "stop" : "tool-calls";
    const content = reason === "stop"
      ? [{ type: "text", text: turn }]
      : turn.map(([toolName, input]) => (
        { type: "tool-call", toolCallId: `call_${calls++}`, toolName, input: JSON.stringify(input) }));
    return { content, finishReason: major < 6 ? reason : { unified: reason, raw: reason }, usage, warnings: [] };
  }
  async function doStream() {
    const { content, finishReason } = await next();
    const chunks = content.flatMap((part) => part.type !== "text" ? [part] : [
      { type: "text-start", id: "t" }, { type: "text-delta", id: "t", delta: part.text }, { type: "text-end", id: "t" }]);
    return { stream: ai.simulateReadableStream({ chunks: [...chunks, { type: "finish", finishReason, usage }] }) };
  }
  return new Mock({ doGenerate: next, doStream });
}

const tool = (execute, more) => ai.tool({
  description: "A tool. SECRET",
  inputSchema: z.object({ text: z.string() }),
  execute: async (input) => (await pause(), execute(input)),
  ...more,
});
const fail = (message) => { throw new Error(`${message} SECRET`); };
const TOOLS = {
  lookup_order: tool(() => ({ total: 42, note: "SECRET" })),
  issue_refund: tool(() => fail("payment gateway unreachable")),
  create_event: tool(({ text }) => text === "tomorrow" ? fail("use an ISO date") : "created SECRET"),
};
const call = (name, text = "A1 SECRET") => [[name, { text }]];
const overloaded = () => new Error("model overloaded SECRET");

const settings = (functionId, turns, tools = {}, prompt = "Help me SECRET") => ({
  model: model(turns),
  system: "Be brief. SECRET",
  prompt,
  tools: { ...TOOLS, ...tools },
  stopWhen: ai.stepCountIs(6),
  experimental_telemetry: { isEnabled: true, functionId, metadata: { note: "SECRET" } },
  onError: () => {},
});
const agent = async (...given) => (await ai.generateText(settings(...given))).text;
const streamed = (...given) => ai.streamText(settings(...given)).consumeStream();
const inRequest = (work) => trace.getTracer("app").startActiveSpan("POST /chat", (span) => work().finally(() => span.end()));
const delegating = (...billing) => ({ ask_billing: tool(() => agent("billing", billing)) });

const SCENARIOS = {
  ok: ["ok", null, null, "The agent looked up the order and answered.",
    () => agent("support", [call("lookup_order"), "It cost 42. SECRET"])],
  streamed_ok: ["ok", null, null, "The same, streamed.",
    () => streamed("support", [call("lookup_order"), "It cost 42. SECRET"])],
  tool_raises: ["recovered", "lookup_order", "issue_refund", "The refund threw; the model was told, and apologised.",
    () => agent("support", [call("lookup_order"), call("issue_refund"), "Sorry."])],
  streamed_tool_raises: ["recovered", "lookup_order", "issue_refund", "The same, streamed.",
    () => streamed("support", [call("lookup_order"), call("issue_refund"), "Sorry."])],
  tool_raises_in_last_step: ["failed", "lookup_order", "issue_refund", "The refund threw until the step limit; no answer came.",
    () => agent("support", [call("lookup_order"), ...Array(5).fill(call("issue_refund"))])],
  retry_recovers: ["recovered", "scheduler", "create_event", "The tool threw once, and the second call worked.",
    () => agent("scheduler", [call("create_event", "tomorrow"), call("create_event", "2031-03-04"), "Booked."])],
  parallel_tools: ["recovered", "support", "issue_refund", "Of two tools asked for at once, the second threw.",
    () => agent("support", [[...call("lookup_order"), ...call("issue_refund")], "Sorry."])],
  model_error: ["failed", "(start)", "support", "The first model call threw.",
    () => agent("support", [overloaded()])],
  model_error_after_tool: ["failed", "lookup_order", "support", "The model call after the lookup threw.",
    () => agent("support", [call("lookup_order"), overloaded()])],
  streamed_model_error: ["failed", "(start)", "support", "The first model call of a stream threw.",
    () => streamed("support", [overloaded()])],
  handoff: ["ok", null, null, "Triage delegated to billing through a tool, and both finished.",
    () => agent("triage", [call("ask_billing"), "Handled."], delegating("Refunded. SECRET"))],
  handoff_absorbed: ["recovered", "ask_billing", "billing", "The delegate's model threw; triage was told, and answered.",
    () => agent("triage", [call("ask_billing"), "Sorry."], delegating(overloaded()))],
  handoff_then_fails: ["failed", "triage", "billing", "In one request triage finished, then billing's model threw.",
    () => inRequest(async () => agent("billing", [overloaded()], {}, await agent("triage", ["For billing. SECRET"])))],
  silent_stringification: ["failed", "research", "writer", "Nothing threw, but the writer was handed [object Object].",
    () => inRequest(async () => {
      const notes = { fact: await agent("research", ["Everest is tall. SECRET"]) };
      return agent("writer", ["I have nothing to go on."], {}, `Write about ${notes}`);
    })],
  ...(major < 6 ? {} : {
    approval_required: ["paused", null, null, "The tool needs a person's approval.",
      () => agent("support", [call("cancel_order")], { cancel_order: tool(() => "done", { needsApproval: true }) })],
  }),
};

mkdirSync(out, { recursive: true });
const labels = {};
for (const [name, [result, last_success, first_failure, why, work]] of Object.entries(SCENARIOS)) {
  exporter.reset();
  console.log(`${name}:`, await work().catch((error) => `threw ${error.message}`));
  await pause();
  const lines = exporter.getFinishedSpans().map((span) => `${Buffer.from(JsonTraceSerializer.serializeRequest([span]))}\n`);
  writeFileSync(`${out}/${name}.jsonl.gz`, gzipSync(lines.join("").replaceAll(process.cwd(), "app")));
  labels[name] = { result, last_success, first_failure, why, grade: "exact" };
  if (name === "approval_required" && (major < 7 || legacy)) {
    Object.assign(labels[name], { grade: "blind", missing: "any mark of a tool that waits for approval" });
  }
}
const packages = Object.keys(JSON.parse(readFileSync("package.json")).dependencies);
writeFileSync(`${out}/versions.txt`, packages.map((name) => `${name}@${versionOf(name)}\n`).join(""));
writeFileSync(`${out}/expected.json`, `${JSON.stringify(labels, null, 2)}\n`);
