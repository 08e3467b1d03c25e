// The keys, the answer in the making, and the calls to the server.

import { $, describe, drawDraft, drawEntry, drawList, drawProgress, drawRun, reveal, say } from "./view.js";

let overview;
let run;
let index = -1;
let draft;
let savedLast = null;
const unsaved = new Map();

async function call(path, body) {
  let response;
  try {
    response = await fetch(`/api/runs${path}`, {
      method: body ? "POST" : "GET",
      headers: { "X-Token": location.hash.slice(1), "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
    });
  } catch {
    throw new Error("'otel-handoff label' has stopped. Earlier answers are saved.");
  }
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

// Actions run in the order of their keys, so that one typed ahead applies to the run that it was meant for.
// A failure drops those that wait behind it, since the run that they were meant for never came.
let queue = Promise.resolve();
let failures = 0;
let pending = 0;
function enqueue(action) {
  const seen = failures;
  pending += 1;
  queue = queue.then(() => seen === failures && action()).catch((error) => {
    failures += 1;
    say(error.message, "problem");
  }).finally(() => {
    pending -= 1;
  });
}

function findRow(state, step, before = Infinity) {
  const exact = run.rows.findIndex((row) => row.state === state && row.step === step);
  if (step != null && exact >= 0) return exact;
  const earlier = run.rows.findLastIndex((row, number) => row.state === state && number < before);
  const found = earlier >= 0 ? earlier : run.rows.findIndex((row) => row.state === state);
  return found >= 0 ? found : null;
}

function newDraft() {
  const given = run.answer ?? run.suggestion;
  const first = given ? findRow(given.first_failure, given.first_step) : null;
  const last = given ? findRow(given.last_success, given.last_step, first ?? Infinity) : null;
  const mode = given?.failure_mode ?? "";
  return { first, last, lastByHand: false, cursor: first ?? 1, mode, reason: run.answer?.reason ?? "" };
}

async function open(wanted) {
  if (wanted < 0 || wanted >= overview.runs.length) return;
  const next = await call(`/${wanted}`);
  if (draft) unsaved.set(index, { ...draft, mode: $("mode").value, reason: $("reason").value });
  [run, index] = [next, wanted];
  draft = unsaved.get(index) ?? newDraft();
  $("mode").value = draft.mode;
  $("reason").value = draft.reason;
  document.activeElement.blur();
  drawRun(run, index, overview.runs.length, {
    pick: (side, number) => enqueue(() => pick(side, number)),
    move: (number) => enqueue(() => move(number, false)),
    toggle,
  });
  move(draft.cursor);
}

function savesAsFine() {
  return draft.first === null && draft.last === null && (run.answer ?? run.suggestion)?.result === "ok";
}

function move(number, scroll = true) {
  draft.cursor = Math.max(0, Math.min(run.rows.length - 1, number));
  drawDraft(run, draft, savesAsFine());
  if (scroll) reveal(draft.cursor);
}

function toggle(number) {
  $("rows").children[number].classList.toggle("open");
}

function pick(side, number) {
  const row = run.rows[number];
  if (!row) return;
  if (row.only && row.only !== side) {
    throw new Error(`${row.state} can only be the ${row.only === "last" ? "last success" : "first failure"}.`);
  }
  say("");
  if (side === "last") {
    draft.lastByHand = true;
  } else {
    // A suggested failure mode belongs to the suggested step.
    const moved = draft.first !== null && run.rows[draft.first].state !== row.state;
    if (moved && $("mode").value === run.suggestion?.failure_mode) $("mode").value = "";
    if (row.after && !draft.lastByHand) draft.last = findRow(row.after, null, number);
  }
  draft[side] = number;
  move(number);
}

async function send(answer) {
  try {
    overview.runs[index] = await call(`/${index}`, answer);
  } catch (error) {
    throw new Error(`Not saved. ${error.message}`);
  }
  const mode = overview.runs[index].answer?.failure_mode;
  if (mode && !overview.modes.includes(mode)) overview.modes.push(mode);
  drawEntry(overview.runs[index], index);
  drawProgress(overview);
  unsaved.delete(index);
}

async function saveAndGoOn(answer) {
  await send({ ...answer, failure_mode: $("mode").value, reason: $("reason").value });
  const saved = `Saved ${run.id.slice(0, 8)}: ${describe(answer)}`;
  savedLast = index;
  const after = overview.runs.findIndex((other, number) => number > index && !other.answer);
  const next = after >= 0 ? after : overview.runs.findIndex((other) => !other.answer);
  await reopen(next >= 0 ? next : index);
  say(next >= 0 ? saved : `${saved}. That was the last run: all are in ${overview.file}.`, "saved");
}

async function reopen(wanted) {
  const left = index;
  if (wanted === left) draft = null;
  try {
    await open(wanted);
  } finally {
    unsaved.delete(left);
    draft ??= newDraft();
  }
}

function save() {
  if (savesAsFine()) return fine();
  if (draft.first === null) throw new Error("Pick the first failure with f, or press x if nothing failed.");
  if (draft.last === null) throw new Error("Pick the last success with s.");
  const [last, first] = [run.rows[draft.last].state, run.rows[draft.first].state];
  return saveAndGoOn({ result: "failed", last_success: last, first_failure: first });
}

const fine = () => saveAndGoOn({ result: "ok" });

async function unlabel() {
  if (!run.answer) return;
  await send({ result: "unlabelled" });
  await reopen(index);
  say("Label removed.", "saved");
}

function edit(id) {
  $(id).focus();
  $(id).select();
}

const ACTIONS = {
  j: () => move(draft.cursor + 1),
  k: () => move(draft.cursor - 1),
  f: () => pick("first", draft.cursor),
  s: () => pick("last", draft.cursor),
  o: () => toggle(draft.cursor),
  m: () => edit("mode"),
  r: () => edit("reason"),
  n: () => open(index + 1),
  p: () => open(index - 1),
  b: () => savedLast !== null && open(savedLast),
  x: fine,
  u: unlabel,
  enter: save,
  "?": () => $("help").showModal(),
};
const ARROWS = { ArrowDown: "j", ArrowUp: "k", ArrowRight: "n", ArrowLeft: "p" };

// What the browser would have done with a key in a field, had the key not had to wait its turn.
function typeInto(field, key) {
  const [start, end] = [field.selectionStart, field.selectionEnd];
  if (key === "Tab") edit(field.id === "mode" ? "reason" : "mode");
  else if (key === "Backspace") field.setRangeText("", start === end ? Math.max(0, start - 1) : start, end, "end");
  else if (key.length === 1) field.setRangeText(key, start, end, "end");
}

function press(key) {
  const field = document.activeElement;
  if (field instanceof HTMLInputElement) {
    if (key !== "Enter" && key !== "Escape") return typeInto(field, key);
    field.blur();
  }
  return actionOf(key)?.();
}

function actionOf(key) {
  return /^[1-9]$/.test(key) ? () => pick("first", Number(key)) : ACTIONS[ARROWS[key] ?? key.toLowerCase()];
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!run || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("help").open) return;
  if (key === "Enter" && target instanceof HTMLButtonElement) return;
  const ours = target instanceof HTMLInputElement ? key === "Enter" || key === "Escape" : actionOf(key);
  const waits = pending && (key.length === 1 || ["Tab", "Backspace", "Enter", "Escape"].includes(key));
  if (!ours && !waits) return;
  event.preventDefault();
  // A key that is held down must not label runs that nobody has seen.
  if (event.repeat && (pending || key === "Enter" || key.toLowerCase() === "x")) return;
  enqueue(() => press(key));
});

// A clicked button does not take the focus, so that Enter still saves.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  document.activeElement.blur();
});
for (const [id, key] of Object.entries({ save: "enter", fine: "x", skip: "n", keys: "?" })) {
  $(id).onclick = () => run && enqueue(ACTIONS[key]);
}
addEventListener("hashchange", () => location.reload());

enqueue(async () => {
  overview = await call("");
  drawList(overview.runs, (number) => enqueue(() => open(number)));
  drawProgress(overview);
  await open(Math.max(0, overview.runs.findIndex((entry) => !entry.answer)));
});
