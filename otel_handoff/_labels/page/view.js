// Draws the page. Text from traces only ever becomes text nodes, never markup.

export const $ = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export function describe(answer) {
  return answer.result === "failed" ? `${answer.last_success} → ${answer.first_failure}` : "not a failure";
}

export function say(text, kind = "") {
  $("message").textContent = text;
  $("message").className = kind;
}

function duration(milliseconds) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return milliseconds < 1 ? "<1 ms" : `${Math.round(milliseconds)} ms`;
}

export function drawList(runs, onOpen) {
  $("runs").replaceChildren(...runs.map((_, index) => {
    const button = element("button", "");
    button.tabIndex = -1;
    button.onclick = () => onOpen(index);
    return element("li", "", button);
  }));
  runs.forEach(drawEntry);
}

export function drawEntry(run, index) {
  const tag = run.answer ? element("span", "tag done", "✓") : run.status && element("span", `tag ${run.status}`, run.status);
  $("runs").children[index].firstChild.replaceChildren(
    element("span", "head", element("code", "", run.id.slice(0, 8)), tag),
    run.answer ? element("small", "", describe(run.answer)) : "",
  );
}

export function drawProgress(overview) {
  const done = overview.runs.filter((run) => run.answer).length;
  $("progress").max = overview.runs.length;
  $("progress").value = done;
  $("count").textContent = `${done} of ${overview.runs.length} labelled in ${overview.file}`;
  $("blind").hidden = !overview.blind;
  $("modes").replaceChildren(...overview.modes.map((mode) => new Option(mode)));
}

export function drawRun(run, index, total, actions) {
  $("runs").querySelector("[aria-current]")?.removeAttribute("aria-current");
  $("runs").children[index].setAttribute("aria-current", "true");
  $("runs").children[index].scrollIntoView({ block: "nearest" });
  $("title").replaceChildren(`${run.workflow} `, element("code", "", run.id));
  $("subtitle").textContent = [
    `Run ${index + 1} of ${total}`,
    new Date(run.started).toLocaleString(),
    run.steps_left_out && `${run.steps_left_out.toLocaleString()} steps of this long run are left out`,
  ].filter(Boolean).join(" · ");
  drawSuggestion(run);
  $("notes").replaceChildren(...run.notes.map((note) => element("li", "", note)));
  $("rows").replaceChildren(...run.rows.map((row, number) => drawRow(row, number, actions)));
  $("rows").scrollTop = 0;
  const long = [...$("rows").querySelectorAll("pre")].filter((text) => text.scrollHeight > text.clientHeight + 1);
  for (const text of long) text.closest("li").classList.add("long");
}

function drawSuggestion({ answer, suggestion }) {
  $("suggestion").hidden = !answer && !suggestion;
  if (answer) {
    $("suggestion").replaceChildren(element("b", "", "Labelled: "), describe(answer));
  } else if (suggestion) {
    const unplaced = suggestion.result === "failed" && !suggestion.first_failure;
    const verdict = unplaced ? "failed, but where?" : describe(suggestion);
    $("suggestion").replaceChildren(
      element("b", "", `${suggestion.by}: `), verdict, element("span", "why", suggestion.reason),
    );
  }
}

function drawRow(row, number, actions) {
  const isStep = "step" in row;
  const button = (side, text) => {
    if (row.only && row.only !== side) return null;
    const node = element("button", side, text);
    node.tabIndex = -1;
    node.onclick = () => actions.pick(side, number);
    return node;
  };
  const payload = (side) => row[side] != null
    && element("div", "payload", element("span", "", side), element("pre", "", row[side]));
  const more = element("button", "more");
  more.tabIndex = -1;
  more.onclick = () => actions.toggle(number);
  const item = element("li", isStep ? "step" : "pseudo",
    element("div", "head",
      element("span", "number", isStep && String(number)),
      element("strong", "", row.state),
      isStep && row.ending !== "well" && element("span", `tag ${row.ending}`, row.error || row.ending),
      element("span", "description", row.description),
      isStep && element("span", "time", duration(row.milliseconds)),
      button("last", "last success"),
      button("first", "first failure")),
    element("div", "payloads", payload("input"), payload("output")),
    more);
  item.style.setProperty("--depth", Math.min(row.depth ?? 0, 8));
  item.onclick = () => actions.move(number);
  return item;
}

export function drawDraft(run, draft, savesAsFine) {
  [...$("rows").children].forEach((item, number) => {
    item.classList.toggle("cursor", number === draft.cursor);
    for (const side of ["last", "first"]) {
      item.classList.toggle(`is-${side}`, number === draft[side]);
      item.querySelector(`button.${side}`)?.setAttribute("aria-pressed", number === draft[side]);
    }
  });
  for (const side of ["last", "first"]) $(side).textContent = run.rows[draft[side]]?.state ?? "";
  $("save-text").textContent = savesAsFine ? "Agree: not a failure" : "Save";
}

export function reveal(number) {
  $("rows").children[number].scrollIntoView({ block: "nearest" });
}
