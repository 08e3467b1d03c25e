"use strict";
// The panel's contents. Users' text enters the page as text nodes alone, never as markup.

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const muted = (text, tag = "p") => el(tag, { className: "muted" }, text);
const chip = (text) => text && el("span", { className: "chip" }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const quietButton = (text, onclick) => el("button", { type: "button", className: "quiet", onclick }, text);
const pairOf = (from, to) => [el("bdi", {}, from), el("span", { className: "arrow" }, " → "), el("bdi", {}, to)];
const title = (...children) => el("h2", { id: "panel-title", tabIndex: -1 }, ...children);

function duration(microseconds = 0) {
  const seconds = microseconds / 1e6;
  for (const [size, unit] of [[3600, "h"], [60, "min"], [1, "s"]]) {
    if (seconds >= size) return `${(seconds / size).toFixed(1)} ${unit}`;
  }
  return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
}

function moment(milliseconds) {
  const date = new Date(milliseconds);
  return milliseconds && !isNaN(date) ? `${date.toISOString().slice(0, 19).replace("T", " ")} UTC` : "";
}

function factList(facts) {
  const known = Object.entries(facts).filter(([, text]) => text);
  return el("dl", { className: "facts" }, known.flatMap(([name, text]) => [el("dt", {}, name), el("dd", {}, text)]));
}

function cellView(cell, openRun) {
  const list = (heading, runs, total) => {
    const cut = `Listed: the newest ${runs.length} of ${total.toLocaleString("en")}. otel-handoff search finds them all.`;
    const items = runs.map((run) => runItem(run, runs === cell.others, openRun));
    return total ? [el("h3", {}, heading), runs.length < total && muted(cut), el("ol", { className: "runs" }, items)] : [];
  };
  const recovered = cell.others.every((run) => run.result === "recovered");
  const others = recovered ? "Recovered runs, which are not counted as failures" : "Runs that had a fault here, but did not fail here";
  return [
    title(pairOf(cell.from, cell.to)),
    muted(counted(cell.failures, "failed run") + (cell.otherRuns ? `, and ${counted(cell.otherRuns, "other run")} with a fault here` : "")),
    factList(cell.explained.length && !cell.explainedNote ? { ...cell.facts, "What failed": "" } : cell.facts),
    explanationView(cell, openRun),
    ...list("Failed runs", cell.failed, cell.failures),
    ...list(others, cell.others, cell.otherRuns),
  ].filter(Boolean);
}

function explanationView(cell, openRun) {
  const example = (id) => el("button", { type: "button", className: "to-run", onclick: () => openRun(id) }, "example");
  const line = ([text, id]) => el("li", {}, el("bdi", {}, text), id && [" ", example(id)]);
  const parts = cell.explained.flatMap(([heading, lines]) => [el("h3", {}, heading), el("ul", {}, lines.map(line))]);
  return el("section", { className: "explained" }, parts, cell.explainedNote && muted(cell.explainedNote));
}

function runItem(run, withResult, openRun) {
  const id = /^[0-9a-f]{32}$/.test(run.id) ? run.id.slice(0, 12) : run.id;
  const button = el(
    "button",
    { type: "button", onclick: () => openRun(run.id) },
    el(
      "span",
      { className: "line" },
      el("span", {}, el("code", {}, id), " ", chip(withResult ? run.result : run.error), " ", run.mode),
      muted(moment(run.start), "span"),
    ),
    el("span", { className: "muted gist" }, run.why),
  );
  button.dataset.run = run.id;
  return el("li", {}, button);
}

function runView(run, data, openRun) {
  const [turn, earlierTurns = []] = data.turns.get(run.id) ?? [];
  const section = (heading, items, total, noun) =>
    total ? [el("h3", {}, heading), el("ul", { className: "findings" }, items), total > items.length && muted(`${counted(total - items.length, noun)} not shown`)] : [];
  const finding = ([rule, state, path, detail]) =>
    el("li", {}, chip(rule), " ", el("bdi", {}, state), muted([path, detail].filter(Boolean).join(": ")));
  return [
    title(run.pair[1] ? pairOf(...run.pair) : run.workflow),
    muted(`${/^[aeiou]/.test(run.result) ? "An" : "A"} ${run.result} run`),
    run.why && el("p", { className: "why" }, run.why),
    run.message && el("pre", { className: "message" }, run.message),
    run.message === "" && muted("The traces hold the error’s message. A report made with --content shows it."),
    factList({ Run: run.id, Began: moment(run.start), ...run.facts, ...(turn && { Session: `${run.facts.Session}, ${turn}` }) }),
    traceLink(run.trace, data),
    ...section("Earlier turns", earlierTurns.map((each) => turnItem(each, openRun)), earlierTurns.length),
    ...(run.chat ? chatView(...run.chat) : []),
    ...(run.steps.length || run.outside.length ? [el("h3", {}, "Steps"), stepList(run)] : []),
    run.isCut && muted("Long content is cut. otel-handoff show --full prints all of it."),
    ...section("Findings", run.findings.map(finding), run.findingCount, "more finding"),
    ...section("Outcomes", run.outcomes.map((text) => el("li", {}, text)), run.outcomeCount, "more outcome"),
  ].filter(Boolean);
}

function turnItem([number, id, result, request], openRun) {
  const link = el("button", { type: "button", className: "to-run", onclick: () => openRun(id) }, `Turn ${number}`);
  return el("li", {}, link, " ", chip(result), " ", el("bdi", {}, request));
}

function chatView(request, answer, answeredBy, earlier) {
  const text = (words) => (words ? el("p", { className: "words" }, words) : muted("None was recorded."));
  return [
    earlier.length && el("details", {}, el("summary", {}, "Earlier in this chat"), saidList(earlier)),
    el("h3", {}, "Request"),
    text(request),
    el("h3", {}, "Answer", answeredBy && [", from ", el("bdi", {}, answeredBy)]),
    text(answer),
  ];
}

const ROLE_WORDS = { input: "in", output: "out", call: "calls", tool: "result" };

function saidList(entries) {
  const words = (role, name, text) => (role === "call" ? `${name}(${text})` : [name, text].filter(Boolean).join(": ") || "(nothing)");
  const entry = ([role, name, text]) => [el("dt", {}, ROLE_WORDS[role] ?? role), el("dd", { className: `words ${role}` }, words(role, name, text))];
  return el("dl", { className: "said" }, entries.flatMap(entry));
}

function traceLink(trace, data) {
  const href = data.traceUrl && trace && data.traceUrl.replaceAll("{trace_id}", encodeURIComponent(trace));
  return href && el("a", { className: "open-trace", href, target: "_blank", rel: "noopener noreferrer" }, "Open the trace");
}

function missingRunView(id, data) {
  // The id comes from the address, and may be pasted into a shell.
  const help = data.missingRun.replace("{run_id}", /^\w[\w.:-]*$/.test(id) ? id : "RUN_ID");
  const trace = id.match(/^[0-9a-f]{32}/)?.[0];
  const view = [title("This run is not on the page"), factList({ Run: id }), el("p", { className: "why" }, help)];
  return [...view, traceLink(trace, data)].filter(Boolean);
}

const faultNote = (text) => el("p", { className: "fault" }, text);

function stepList(run) {
  const list = el("ol", { className: "steps" });
  for (const part of run.steps) {
    const said = part.said && indented(saidList(part.said), part);
    if (part.gap) list.append(muted(`… ${part.gap}`, "li"));
    else if ("n" in part) list.append(stepItem(part, said, run));
    else list.append(el("li", {}, part.resumes && indented(muted(`${part.resumes} goes on`), part), said));
  }
  for (const [state, fault] of run.outside) list.append(el("li", {}, el("bdi", {}, state), muted("outside any step"), faultNote(fault)));
  return list;
}

function indented(node, part) {
  node.style.paddingLeft = `${Math.min(part.depth ?? 0, 6) * 14}px`;
  return node;
}

function stepItem(step, said, run) {
  const first = run.result === "failed" ? "first failure" : "first fault";
  const mark = step.n === run.marks[1] ? first : step.n === run.marks[0] ? "last success" : "";
  const name = el(
    "div",
    {},
    el("bdi", {}, step.state),
    mark && [" ", el("span", { className: "mark" }, mark)],
    step.notes && [" ", muted(step.notes, "span")],
  );

  const share = (microseconds = 0) => Math.max(0, Math.min(100, (100 * microseconds) / (run.for || 1)));
  const span = el("span", { className: "span" });
  span.style.marginLeft = `${share(step.at)}%`;
  span.style.width = `${Math.min(share(step.for), 100 - share(step.at))}%`;

  return el(
    "li",
    { className: `${mark.replace(" ", "-")} ${step.faults ? "faulty" : ""}` },
    el("div", { className: "step" }, indented(name, step), el("div", {}, span), muted(duration(step.for), "span")),
    indented(el("div", {}, step.faults?.map(faultNote), step.rules?.map(chip)), step),
    said,
  );
}
