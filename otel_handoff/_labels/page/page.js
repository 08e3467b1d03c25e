// The keys, the answer in the making, and the calls to the server.

import { blocksOf, markLong } from "./story.js";
import * as view from "./view.js";
import { $, counted, describe, notice, say } from "./view.js";

const POLL_MILLISECONDS = 2000;
const UNSEEN_MILLISECONDS = 400;

let overview;
let run;
let blocks = [];
let index = -1;
// The picks and texts for this run. `began` is how they stood at first, and `revision` is of the label then.
let draft;
const drafts = new Map();
// The runs whose label this tab has changed, the latest last.
const changes = [];
// When saving one run brought up this one.
let arrived = -Infinity;
let confirming = "";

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
  if (!response.ok) throw new Error(result.error, { cause: result.run });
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

// The draft

const spotOf = (block) => ({ state: block.row.state, step: block.row.step ?? null, part: "step" in block.row ? block.part : 0 });
const isOutside = (block) => block.entries && !("step" in block.row);

// The block of that very part; else of that step or that state, the nearest before `before` first.
function findBlock({ state, step, part }, before = Infinity) {
  const ofState = (block) => block.row?.state === state && !isOutside(block);
  const ofStep = (block) => ofState(block) && step != null && block.row.step === step;
  const tests = [
    (block) => ofStep(block) && block.part === part,
    (block, number) => ofStep(block) && number < before,
    ofStep,
    (block, number) => ofState(block) && !block.part && number < before,
    ofState,
  ];
  return tests.map((test) => blocks.findLastIndex(test)).find((number) => number >= 0) ?? null;
}

function settle(spot, before) {
  const number = findBlock(spot, before);
  return number === null ? null : spotOf(blocks[number]);
}

const said = ({ first, last, mode, reason }) => JSON.stringify([first, last, mode, reason]);
const isUnsaved = (each) => Boolean(each) && said(each) !== each.began;

function newDraft() {
  const given = run.answer ?? run.suggestion;
  let first = given && settle({ state: given.first_failure, step: given.first_step, part: given.first_part });
  const cursor = (first && findBlock(first)) ?? 1;
  const last = given && settle({ state: given.last_success, step: given.last_step, part: given.last_part }, cursor);
  if (first && last && !run.answer && findBlock(last) > cursor) {
    // A step that is said to fail after one inside it does so where it goes on.
    const later = blocks.slice(findBlock(last)).find((block) => block.row?.step === first.step);
    if (later) first = spotOf(later);
  }
  const fresh = { first, last, mode: given?.failure_mode ?? "", reason: run.answer?.reason ?? "" };
  return { ...fresh, began: said(fresh), revision: run.revision, lastByHand: false, cursor };
}

function takeUp(next) {
  draft = next;
  drafts.set(index, draft);
  $("mode").value = draft.mode;
  $("reason").value = draft.reason;
  drawDraft();
}

function savesAsFine() {
  return !draft.first && !draft.last && (run.answer ?? run.suggestion)?.result === "ok";
}

function drawDraft() {
  draft.mode = $("mode").value;
  draft.reason = $("reason").value;
  const marks = { cursor: draft.cursor, last: draft.last && findBlock(draft.last), first: draft.first && findBlock(draft.first) };
  const status = isUnsaved(draft) ? "unsaved" : run.answer ? "saved" : draft.first || savesAsFine() ? "suggested" : "open";
  view.drawDraft(draft, marks, status, savesAsFine());
  view.drawEntry(overview.runs[index], index, isUnsaved(draft));
  $("remove").hidden = !run.answer;
  $("undo").hidden = !changes.length;
  notice("conflict", draft.revision !== run.revision && changedElsewhere(),
    ["Take the file's", () => enqueue(() => drafts.delete(index) && open(index))],
    ["Keep mine", () => enqueue(() => takeUp({ ...draft, revision: run.revision, began: newDraft().began }))]);
}

// Moving about

async function open(wanted, whole = false) {
  if (wanted === undefined) return;
  const next = await call(`/${wanted}${whole ? "?full=1" : ""}`);
  [run, blocks, index, arrived] = [next, blocksOf(next), wanted, -Infinity];
  overview.runs[index] = run;
  document.activeElement.blur();
  view.drawRun(run, blocks, index, overview.runs.length, {
    pick: (side, block) => enqueue(() => pick(side, blocks.indexOf(block), false)),
    move: (block) => enqueue(() => blocks.includes(block) && move(blocks.indexOf(block), false)),
    whole: () => enqueue(ACTIONS.w),
    turn: (number) => call(`/${wanted}/turns/${number}?full=1`).catch((error) => {
      say(error.message, "problem");
      return { rows: [{}], parts: [] };
    }),
  });
  takeUp(isUnsaved(drafts.get(index)) ? drafts.get(index) : newDraft());
  // Where the request scrolls with the steps, as on a phone, it is read first.
  move((draft.first && findBlock(draft.first)) ?? 1, getComputedStyle($("steps")).overflowY === "auto" && Boolean(draft.first));
}

function move(number, scroll = true) {
  draft.cursor = Math.max(0, Math.min(blocks.length - 1, number));
  drawDraft();
  if (scroll) view.reveal(draft.cursor);
}

function matching() {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  return [...overview.runs.keys()].filter((number) => {
    const { id, workflow, question, session_id: session, status, answer } = overview.runs[number];
    const label = answer && [describe(answer), answer.failure_mode, answer.reason];
    const text = [id, workflow, question, session, status, label].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

const drawMatches = () => view.drawMatches(new Set(matching()), overview.runs.length);

function pick(side, number, scroll = true) {
  const block = blocks[number];
  if (!block?.row) return;
  const { row } = block;
  if (row.only && row.only !== side) {
    throw new Error(`${row.state} can only be the ${row.only === "last" ? "last success" : "first failure"}.`);
  }
  say("");
  if (side === "last") {
    draft.lastByHand = true;
  } else {
    // A suggested failure mode belongs to the suggested step.
    const moved = draft.first && draft.first.state !== row.state;
    if (moved && $("mode").value === run.suggestion?.failure_mode) $("mode").value = "";
    if (block.after && !draft.lastByHand) draft.last = settle(block.after, number);
  }
  draft[side] = spotOf(block);
  arrived = -Infinity;
  move(number, scroll);
}

// The label file

// Shows what the file holds now. A draft with changes is kept, and the conflict is put to its author.
async function follow(latest) {
  if (!latest.runs) return;
  overview = latest;
  overview.runs.forEach((each, number) => view.drawEntry(each, number, isUnsaved(drafts.get(number))));
  view.drawProgress(overview);
  drawMatches();
  notice("problem", overview.problem && `Nothing can be saved until the file is mended. ${overview.problem}`);
  const settleLost = (restore) => () => enqueue(async () => follow(await call("/lost", { restore })));
  notice("lost", overview.lost.length && `Another program took ${counted(overview.lost.length, "answer")} out of `
    + `${overview.file}, as a spreadsheet does that saves an older copy.`,
  ["Put back", settleLost(true)], ["Leave out", settleLost(false)]);
  if (!run || overview.runs[index].revision === run.revision) return;
  run = { ...run, ...overview.runs[index] };
  if (isUnsaved(draft) || document.activeElement instanceof HTMLInputElement) {
    // Drawing the run anew would take the focus, and the next letters typed would act as keys.
    view.drawSuggestion(run);
    return isUnsaved(draft) ? drawDraft() : takeUp(newDraft());
  }
  say(changedElsewhere());
  return open(index);
}

const changedElsewhere = () => `This run was changed elsewhere: ${overview.file} now has ${describe(run.answer)}.`;
const refresh = async () => follow(await call(`?known=${overview.version}`));

// The question stays out of the queue, so that it neither delays a key nor drops one if it fails.
async function poll() {
  if (!run || pending || document.hidden) return;
  try {
    const latest = await call(`?known=${overview.version}`);
    notice("stopped", "");
    if (latest.runs) enqueue(refresh);
  } catch (error) {
    notice("stopped", error.message);
  }
}

async function send(answer) {
  try {
    run = { ...run, ...await call(`/${index}`, { ...answer, revision: draft.revision }) };
  } catch (error) {
    if (error.cause) await refresh();
    throw new Error(`Not saved. ${error.message}`);
  }
  if (answer.result === "undo") changes.pop();
  else changes.push(index);
  takeUp(newDraft());
  view.drawSuggestion(run);
  await refresh();
}

async function saveAndGoOn(answer, pressed) {
  if (pressed < arrived + UNSEEN_MILLISECONDS && !isUnsaved(draft)) {
    throw new Error("The run before is saved. This one is not: it had only just appeared.");
  }
  const waiting = matching().filter((number) => number !== index && !overview.runs[number].answer);
  await send({ ...answer, failure_mode: $("mode").value, reason: $("reason").value });
  const saved = `Saved ${run.short_id}: ${describe(answer)}`;
  const next = waiting.find((number) => number > index) ?? waiting[0];
  await open(next);
  arrived = performance.now();
  const rest = $("search").value.trim() ? " that matches" : `: all are in ${overview.file}`;
  say(next === undefined ? `${saved}. That was the last run${rest}.` : saved, "saved");
}

function save(pressed) {
  if (savesAsFine()) return saveAndGoOn({ result: "ok" }, pressed);
  const { first, last } = draft;
  if (!first && pressed < arrived + UNSEEN_MILLISECONDS) return undefined;
  if (!first) throw new Error("Pick the first failure with f, or press x if nothing failed.");
  if (!last) throw new Error("Pick the last success with s.");
  return saveAndGoOn({
    result: "failed",
    last_success: last.state, last_step: last.step, last_part: last.part,
    first_failure: first.state, first_step: first.step, first_part: first.part,
  }, pressed);
}

async function unlabel() {
  if (!run.answer) return;
  const was = describe(run.answer);
  await send({ result: "unlabelled" });
  say(`Label removed: ${was}. You can undo that.`, "saved");
}

async function undo() {
  if (!changes.length) throw new Error("There is nothing to undo.");
  await open(changes.at(-1));
  await send({ result: "undo" }).catch((error) => {
    changes.pop();
    throw error;
  });
  say(`Undone: ${run.short_id} has ${describe(run.answer)}.`, "saved");
}

// Keys

function edit(id) {
  $(id).focus();
  $(id).select();
}

const ACTIONS = {
  j: () => move(draft.cursor + 1),
  k: () => move(draft.cursor - 1),
  f: () => pick("first", draft.cursor),
  s: () => pick("last", draft.cursor),
  o: () => $("rows").children[draft.cursor].classList.toggle("open"),
  w: () => run.is_cut && open(index, true),
  m: () => edit("mode"),
  r: () => edit("reason"),
  n: () => open(matching().find((number) => number > index)),
  p: () => open(matching().findLast((number) => number < index)),
  b: () => open(changes.at(-1)),
  x: (pressed) => saveAndGoOn({ result: "ok" }, pressed),
  u: unlabel,
  z: undo,
  enter: save,
  "/": () => edit("search"),
  "?": () => $("help").showModal(),
};
const ARROWS = { ArrowDown: "j", ArrowUp: "k", ArrowRight: "n", ArrowLeft: "p" };

// What the browser would have done with a key in a field, had the key not had to wait its turn.
function typeInto(field, key) {
  const [start, end] = [field.selectionStart, field.selectionEnd];
  if (key === "Tab") edit(field.id === "mode" ? "reason" : "mode");
  else if (key === "Backspace") field.setRangeText("", start === end ? Math.max(0, start - 1) : start, end, "end");
  else if (key.length === 1) field.setRangeText(key, start, end, "end");
  field.dispatchEvent(new Event("input"));
}

function questionBefore(letter) {
  if (letter === "u" && run.answer) return `remove the label ${describe(run.answer)}`;
  if (letter === "x" && run.answer?.result === "failed") return `replace the label ${describe(run.answer)}`;
  return letter === "z" && changes.length && `undo your last change to ${overview.runs[changes.at(-1)].short_id}`;
}

function press(key, pressed) {
  const field = document.activeElement;
  const asked = confirming;
  confirming = "";
  if (field instanceof HTMLInputElement) {
    if (key !== "Enter" && key !== "Escape") return typeInto(field, key);
    field.blur();
    if (field.id === "search") return key === "Enter" && open(matching()[0]);
  }
  // One stray letter must not take an answer away.
  const letter = key.toLowerCase();
  const question = questionBefore(letter);
  if (question && asked !== letter) {
    confirming = letter;
    return say(`Press ${letter} again to ${question}.`, "problem");
  }
  return actionOf(key)?.(pressed);
}

function actionOf(key) {
  if (!/^[1-9]$/.test(key)) return ACTIONS[ARROWS[key] ?? key.toLowerCase()];
  return () => pick("first", blocks.findIndex((block) => block.row?.step === key - 1));
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!run || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("help").open) return;
  if (key === "Enter" && target.matches("button, summary")) return;
  const ours = target instanceof HTMLInputElement ? key === "Enter" || key === "Escape" : actionOf(key);
  const waits = pending && (key.length === 1 || ["Tab", "Backspace", "Enter", "Escape"].includes(key));
  if (!ours && !waits) return;
  event.preventDefault();
  // A key that is held down must not change labels that nobody has seen.
  if (event.repeat && (pending || ["enter", "x", "u", "z"].includes(key.toLowerCase()))) return;
  enqueue(() => press(key, event.timeStamp));
});

// A clicked button does not take the focus, so that Enter still saves.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button, summary")) return;
  event.preventDefault();
  document.activeElement.blur();
});
for (const [id, key] of Object.entries({ save: "enter", fine: "x", skip: "n", remove: "u", undo: "z", keys: "?" })) {
  // The second click of a double click would fall on the next run.
  $(id).onclick = (event) => run && event.detail < 2 && enqueue(() => ACTIONS[key](event.timeStamp));
}
for (const id of ["mode", "reason"]) $(id).oninput = () => run && drawDraft();
$("search").oninput = () => {
  document.body.classList.add("listing");
  if (overview) drawMatches();
};
$("list").onclick = () => document.body.classList.toggle("listing");
addEventListener("hashchange", () => location.reload());
addEventListener("beforeunload", (event) => [...drafts.values()].some(isUnsaved) && event.preventDefault());
addEventListener("resize", () => markLong($("reading")));
addEventListener("focus", poll);
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MILLISECONDS);

enqueue(async () => {
  const first = await call("");
  view.drawList(first.runs, (number) => enqueue(() => open(number)));
  await follow(first);
  await open(Math.max(0, overview.runs.findIndex((entry) => !entry.answer)));
});
