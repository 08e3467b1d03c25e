
// The page's behaviour. What the reader has chosen lives in the address, so that a link opens the same place.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const panel = one("#panel");
const wholeReport = one("main");
let data;
let place = new URLSearchParams(location.hash.slice(1));
let opener = null;
let shownWorkflow = "";

// The live page of `serve` calls readData, showControls and panelContents again after each update.
function readData() {
  const dataOf = (main) => JSON.parse(main.querySelector("#data").textContent);
  data = dataOf(wholeReport);
  data.allRuns = data.cells.flatMap((cell) => cell.runs);
  data.turns = new Map(data.turns);
  const key = (cell) => JSON.stringify([cell.from, cell.to]);
  const listed = new Map(data.cells.map((cell) => [key(cell), cell]));
  const newest = (runs) => runs.filter((run) => !shownWorkflow || run.workflow === shownWorkflow).slice(0, data.quota);
  data.cells = (shownWorkflow ? dataOf(one("main")) : data).cells.map((cell) => {
    const { runs = [], failedListed = 0, explained = [], taken, failures } = listed.get(key(cell)) ?? {};
    const isShared = explained.length && (taken !== cell.taken || failures !== cell.failures);
    const explainedNote = isShared && "Other workflows take this transition too, and are explained together with this one.";
    const [failed, others] = [newest(runs.slice(0, failedListed)), newest(runs.slice(failedListed))];
    return { ...cell, explained, explainedNote, failed, others, runs: [...failed, ...others] };
  });
}

// The address

const LOOKS = ["show", "states", "theme"];
const CLOSED = { from: null, to: null, run: null };

// Each entry of the history knows how many steps back the bare report and its cell's list lie.
function remember(changes, steps) {
  for (const [key, value] of Object.entries(changes)) value == null ? place.delete(key) : place.set(key, value);
  try {
    if (steps) history.pushState(steps, "", `#${place}`);
    else history.replaceState(history.state ?? {}, "", `#${place}`);
  } catch {
    // A sandboxed preview has no history. The page works without it.
  }
}

function openPanel(changes) {
  if (Object.entries(changes).some(([key, value]) => place.get(key) !== value)) {
    if (!history.state) remember({});
    const toReport = panel.hidden ? 1 : history.state?.toReport && history.state.toReport + 1;
    const toList = place.has("run") ? history.state?.toList && history.state.toList + 1 : 1;
    remember(changes, { toReport, toList: changes.run ? toList : 0 });
  }
  showPanel();
}

// Goes back in the history where the reader came that way. From a link, there is nothing of this page to go back to.
function leave(steps, changes) {
  if (steps) return history.go(-steps);
  const run = place.get("run");
  remember(changes);
  showAll(run);
}

const backToRuns = () => leave(history.state?.toList, { run: null });
const closePanel = () => leave(history.state?.toReport, CLOSED);

function followAddress() {
  const before = place;
  place = new URLSearchParams(location.hash.slice(1));
  // Back undoes a move, and not the way in which the reader likes to look. A typed address has no state.
  if (history.state) remember(Object.fromEntries(LOOKS.map((key) => [key, before.get(key)])));
  showAll(before.get("run"));
}

// What is shown

function showAll(runLeft) {
  const wasOpen = !panel.hidden;
  showWorkflow();
  showControls();
  showPanel();
  if (!panel.hidden) all("[data-run]").find((button) => button.dataset.run === runLeft)?.focus();
  else if (wasOpen) opener?.focus({ preventScroll: true });
}

function showWorkflow() {
  const [menu, notice] = [one("#workflow"), one("#no-workflow")];
  if (!notice) return; // The live page has a menu of its own.
  const wanted = place.get("workflow") ?? "";
  const own = all("template").find((template) => template.dataset.workflow === wanted);
  notice.hidden = !wanted || Boolean(own);
  notice.textContent = `This page has no report of the workflow “${wanted}”, so it shows all runs.`;
  if (shownWorkflow !== (own ? wanted : "")) {
    shownWorkflow = own ? wanted : "";
    one("main").replaceWith(own ? own.content.querySelector("main").cloneNode(true) : wholeReport);
    readData();
  }
  if (menu) menu.value = shownWorkflow;
}

function showControls() {
  const modes = all("[data-mode]");
  const mode = modes.find((button) => button.dataset.mode === place.get("show"))?.dataset.mode ?? one("#matrix")?.dataset.first;
  const filter = one("#failing-only");
  if (filter) filter.checked = place.get("states") !== "all";
  document.body.classList.toggle("as-rates", mode === "rates");
  document.body.classList.toggle("as-faults", mode === "faults");
  document.body.classList.toggle("all-states", place.get("states") === "all");
  for (const button of modes) button.setAttribute("aria-pressed", button.dataset.mode === mode);
  if (place.has("theme")) document.documentElement.dataset.theme = place.get("theme");
  for (const table of all(".heat")) fitHeatMap(table);
  // The heat map is one stop for the Tab key, at its hottest cell; the arrow keys move within it.
  setTabStop(visible(".heat button").sort((a, b) => a.dataset.cell - b.dataset.cell)[0]);
}

function visible(selector, root = document) {
  return [...root.querySelectorAll(selector)].filter((node) => node.offsetParent);
}

function fitHeatMap(table) {
  const [columns, rows] = [visible("thead .name", table), visible("tbody th", table)];
  const letters = (headings) => Math.max(0, ...headings.map((heading) => heading.textContent.length));
  table.classList.toggle("dense", columns.length > 16);
  const sizes = { columns: columns.length, rows: rows.length, "row-letters": letters(rows), "column-letters": letters(columns) };
  for (const [name, size] of Object.entries(sizes)) table.style.setProperty(`--${name}`, size || 1);
}

function setTabStop(stop) {
  for (const button of all(".heat button:not([tabindex='-1'])")) button.tabIndex = -1;
  if (stop) stop.tabIndex = 0;
}

// The panel's nodes for the place in the address, or null if that names no cell and no run.
function panelContents() {
  const index = data.cells.findIndex((cell) => cell.from === place.get("from") && cell.to === place.get("to"));
  for (const node of all(".chosen")) node.classList.remove("chosen");
  for (const node of all(`[data-cell="${index}"]`)) node.classList.add("chosen");
  const [cell, id] = [data.cells[index], place.get("run")];
  if (!id && !(place.has("from") && place.has("to"))) return null;

  const run = id && [data.linked, ...data.allRuns].find((each) => each?.id === id);
  const openRun = (run) => openPanel({ run });
  let view = [title(pairOf(place.get("from"), place.get("to"))), muted("No run on this page took that transition.")];
  if (id) view = run ? runView(run, data, openRun) : missingRunView(id, data);
  else if (cell) view = cellView(cell, openRun);
  return [el("nav", {}, id && cell && quietButton("← All runs", backToRuns), quietButton("Close", closePanel)), ...view];
}

function showPanel() {
  const contents = panelContents();
  panel.hidden = !contents;
  if (panel.hidden) return;
  panel.replaceChildren(...contents);
  panel.scrollTop = 0;
  one("#panel-title").focus({ preventScroll: true });
}

function neighbour(button, key) {
  const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[key];
  if (!move) return null;
  const at = (node) => [node.closest("tr").rowIndex, node.parentNode.cellIndex];
  const [row, column] = at(button);
  let best = button;
  let least = Infinity;
  // Left and right go in reading order, so that every cell can be reached in a sparse grid.
  const buttons = visible(".heat button");
  if (move[1]) return buttons[buttons.indexOf(button) + move[1]] ?? button;
  for (const other of buttons) {
    const [otherRow, otherColumn] = at(other);
    const ahead = (otherRow - row) * move[0];
    const distance = ahead * 1000 + Math.abs(otherColumn - column);
    if (ahead > 0 && distance < least) [best, least] = [other, distance];
  }
  return best;
}

function lightHeadings(event) {
  for (const node of all(".lit")) node.classList.remove("lit");
  const cell = event.target.closest?.(".heat .cell");
  if (!cell) return;
  cell.parentNode.cells[0].classList.add("lit");
  cell.closest("table").rows[0].cells[cell.cellIndex].classList.add("lit");
}

document.addEventListener("click", ({ target }) => {
  const chosen = target.closest("[data-cell]");
  if (chosen) {
    const cell = data.cells[chosen.dataset.cell];
    opener = chosen;
    openPanel({ from: cell.from, to: cell.to, run: null });
  } else if (target.dataset.mode) {
    remember({ show: target.dataset.mode });
    showControls();
  } else if (target.id === "failing-only") {
    remember({ states: target.checked ? "failing" : "all" });
    showControls();
  } else if (target.id === "theme") {
    const dark = place.has("theme") ? place.get("theme") === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember({ theme: dark ? "light" : "dark" });
    showControls();
  }
});

one("#workflow")?.addEventListener("change", ({ target }) => {
  if (!history.state) remember({});
  remember({ ...CLOSED, workflow: target.value || null }, {});
  showAll();
});

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && !panel.hidden) return place.has("run") && place.has("to") ? backToRuns() : closePanel();
  const next = event.target.matches(".heat button") && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  setTabStop(next);
  next.focus();
});

document.addEventListener("pointerover", lightHeadings);
document.addEventListener("focusin", lightHeadings);
addEventListener("hashchange", followAddress);

readData();
showAll();
