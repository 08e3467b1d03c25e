
// The page's behaviour. What the reader has chosen lives in the address, so that a link opens the same place.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const panel = one("#panel");
let data;
let place = new URLSearchParams(location.hash.slice(1));
let opener = null;

// The live page of `serve` calls readData, showControls and panelContents again after each update.
function readData() {
  data = JSON.parse(one("#data").textContent);
}

function remember(changes) {
  for (const [key, value] of Object.entries(changes)) value == null ? place.delete(key) : place.set(key, value);
  try {
    history.replaceState(null, "", `#${place}`);
  } catch {
    // A sandboxed preview has no history. The page works without it.
  }
}

function showControls() {
  const rates = place.get("show") === "rates" && one("[data-mode]") !== null;
  const filter = one("#failing-only");
  if (filter) filter.checked = place.has("states") ? place.get("states") === "failing" : filter.defaultChecked;
  document.body.classList.toggle("as-rates", rates);
  document.body.classList.toggle("failing-only", Boolean(filter?.checked));
  for (const button of all("[data-mode]")) button.setAttribute("aria-pressed", (button.dataset.mode === "rates") === rates);
  if (place.has("theme")) document.documentElement.dataset.theme = place.get("theme");
  fitHeatMap();
  // The heat map is one stop for the Tab key, at its hottest cell; the arrow keys move within it.
  setTabStop(all(".heat button").sort((a, b) => a.dataset.cell - b.dataset.cell)[0]);
}

function fitHeatMap() {
  const columns = all(".heat thead th:not(.total)").filter((heading) => heading.offsetParent);
  const letters = all(".heat tbody th").map((heading) => heading.textContent.length);
  one(".heat")?.style.setProperty("--columns", columns.length || 1);
  one(".heat")?.style.setProperty("--letters", Math.max(0, ...letters));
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

  const run = id && [data.linked, ...data.cells.flatMap((each) => each.runs)].find((each) => each?.id === id);
  const openRun = (chosen) => {
    remember({ run: chosen.id });
    showPanel();
  };
  let view = [title(pairOf(place.get("from"), place.get("to"))), muted("No run on this page took that transition.")];
  if (id) view = run ? runView(run, data) : missingRunView(id, data);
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

function backToRuns() {
  const id = place.get("run");
  remember({ run: null });
  showPanel();
  all("[data-run]").find((button) => button.dataset.run === id)?.focus();
}

function closePanel() {
  remember({ from: null, to: null, run: null });
  showPanel();
  opener?.focus({ preventScroll: true });
}

function neighbour(button, key) {
  const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[key];
  if (!move) return null;
  const at = (node) => [node.closest("tr").rowIndex, node.parentNode.cellIndex];
  const [row, column] = at(button);
  let best = button;
  let least = Infinity;
  // Left and right go in reading order, so that every cell can be reached in a sparse grid.
  const visible = all(".heat button").filter((other) => other.offsetParent);
  if (move[1]) return visible[visible.indexOf(button) + move[1]] ?? button;
  for (const other of visible) {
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
    remember({ from: cell.from, to: cell.to, run: null });
    showPanel();
  } else if (target.dataset.mode) {
    remember({ show: target.dataset.mode === "rates" ? "rates" : null });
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

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && !panel.hidden) return place.has("run") ? backToRuns() : closePanel();
  const next = event.target.matches(".heat button") && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  setTabStop(next);
  next.focus();
});

document.addEventListener("pointerover", lightHeadings);
document.addEventListener("focusin", lightHeadings);
addEventListener("hashchange", () => {
  place = new URLSearchParams(location.hash.slice(1));
  showControls();
  showPanel();
});

readData();
showControls();
showPanel();
