// Draws the page around the run: the list, the heading, the notices and the answer in the making.

import { button, disclosure, drawBlock, drawEntries, drawExchange, drawTurn, element, markLong } from "./story.js";

export const $ = (id) => document.getElementById(id);

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function describe(answer) {
  if (!answer) return "no label";
  return answer.result === "failed" ? `${answer.last_success} → ${answer.first_failure}` : "not a failure";
}

export function say(text, kind = "") {
  $("message").textContent = text;
  $("message").className = kind;
}

// A notice stays until its cause is gone. Each choice is a button's text and its action.
export function notice(id, text, ...choices) {
  $(id).hidden = !text;
  $(id).replaceChildren(element("span", "", text), ...choices.map(([name, action]) => button("", name, action)));
}

export function drawList(runs, onOpen) {
  $("runs").replaceChildren(...runs.map((_, index) => {
    const entry = button("", "", () => onOpen(index));
    entry.tabIndex = -1;
    return element("li", "", entry);
  }));
}

export function drawEntry(run, index, isUnsaved) {
  const [kind, text] = isUnsaved ? ["unsaved", "unsaved"]
    : run.disagreeing.length ? ["failed", "two labels"] : run.answer ? ["done", "✓"] : [run.status, run.status];
  $("runs").children[index].firstChild.replaceChildren(
    element("span", "head", element("code", "", run.short_id), element("span", "workflow", run.workflow),
      text && element("span", `tag ${kind}`, text)),
    run.question ? element("span", "question", run.question) : "",
    run.answer ? element("small", "", describe(run.answer)) : "",
  );
}

export function drawMatches(matches, total) {
  [...$("runs").children].forEach((item, index) => { item.hidden = !matches.has(index); });
  $("matches").hidden = matches.size === total;
  $("matches").textContent = matches.size ? `${matches.size} of ${total} match` : "No run matches.";
}

export function drawProgress(overview) {
  const done = overview.runs.filter((run) => run.answer).length;
  $("progress").max = overview.runs.length;
  $("progress").value = done;
  $("count").textContent = `${done} of ${overview.runs.length} labelled in ${overview.file}`;
  $("blind").hidden = !overview.blind;
  $("modes").replaceChildren(...overview.modes.map((mode) => new Option(mode)));
}

export function drawRun(run, blocks, index, total, actions) {
  document.body.classList.remove("listing");
  $("runs").querySelector("[aria-current]")?.removeAttribute("aria-current");
  $("runs").children[index].setAttribute("aria-current", "true");
  $("runs").children[index].scrollIntoView({ block: "nearest" });
  $("title").replaceChildren(`${run.workflow} `, element("code", "", run.id));
  $("subtitle").textContent = [
    `Run ${index + 1} of ${total}`,
    new Date(run.started).toLocaleString(),
    run.session && `session ${run.session.id}, turn ${run.session.turn} of ${run.session.turns}`,
    run.steps_left_out && `${counted(run.steps_left_out, "step")} of this long run left out`,
  ].filter(Boolean).join(" · ");
  if (run.is_cut) $("subtitle").append(" · ", button("link", "Some is cut: show the whole run (w)", actions.whole));
  drawSuggestion(run);
  $("notes").replaceChildren(...run.notes.map((note) => element("li", "", note)));
  $("exchange").replaceChildren(...drawExchange(run));
  $("earlier").replaceChildren(...drawEarlier(run, actions));
  $("rows").replaceChildren(...blocks.map((block) => drawBlock(block, actions)));
  for (const id of ["reading", "steps"]) $(id).scrollTop = 0;
  markLong($("reading"));
}

function drawEarlier({ session, earlier_messages: messages }, actions) {
  const turns = session?.earlier ?? [];
  const missing = session ? session.turn - 1 - turns.length : 0;
  return [
    missing && element("p", "", `${counted(missing, "earlier turn")} left out; 'otel-handoff sessions' lists them all.`),
    ...turns.map(({ turn, id, status, question }) => disclosure(
      [element("b", "", `Turn ${turn}`), status && element("span", `tag ${status}`, status), question || id],
      async () => drawTurn(await actions.turn(turn)),
    )),
    messages.length && disclosure(
      [element("b", "", "Earlier in this chat"), `${counted(messages.length, "message")}, as the model was given them`],
      () => [drawEntries(messages)],
    ),
  ].filter(Boolean);
}

export function drawSuggestion({ answer, suggestion, disagreeing }) {
  $("suggestion").hidden = !answer && !suggestion;
  if (disagreeing.length) {
    $("suggestion").replaceChildren(element("b", "problem", "Labelled twice: "), `${disagreeing.join(", and ")}. Save one.`);
  } else if (answer) {
    $("suggestion").replaceChildren(element("b", "", "Labelled: "), describe(answer));
  } else if (suggestion) {
    const unplaced = suggestion.result === "failed" && !suggestion.first_failure;
    const verdict = unplaced ? "failed, but where?" : describe(suggestion);
    $("suggestion").replaceChildren(
      element("b", "", `${suggestion.by}: `), verdict, element("span", "why", suggestion.reason),
    );
  }
}

// `marks` has the number of the cursor's block, the last success's and the first failure's.
export function drawDraft(draft, marks, status, savesAsFine) {
  [...$("rows").children].forEach((item, number) => {
    item.classList.toggle("cursor", number === marks.cursor);
    for (const side of ["last", "first"]) {
      item.classList.toggle(`is-${side}`, number === marks[side]);
      item.querySelector(`button.${side}`)?.setAttribute("aria-pressed", number === marks[side]);
    }
  });
  for (const side of ["last", "first"]) $(side).textContent = draft[side]?.state ?? "";
  $("save-text").textContent = savesAsFine ? "Agree: not a failure" : "Save";
  const words = { saved: "Saved", unsaved: "Unsaved changes", suggested: "Suggested, not saved", open: "No label yet" };
  document.body.dataset.status = status;
  $("status").textContent = words[status];
}

export function reveal(number) {
  $("rows").children[number].scrollIntoView({ block: "nearest" });
}
