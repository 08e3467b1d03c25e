
// The page's behaviour. What the reader has chosen lives in the address, so that a link opens the same place.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const panel = one("#panel");
let data = JSON.parse(one("#data").textContent);
let place = new URLSearchParams(location.hash.slice(1));
let opener = null;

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

function showPanel() {
  const index = data.cells.findIndex((cell) => cell.from === place.get("from") && cell.to === place.get("to"));
  for (const node of all(".chosen")) node.classList.remove("chosen");
  for (const node of all(`[data-cell="${index}"]`)) node.classList.add("chosen");
  panel.hidden = index < 0;
  if (panel.hidden) return;

  const cell = data.cells[index];
  const run = cell.runs.find((candidate) => candidate.id === place.get("run"));
  const openRun = (chosen) => {
    remember({ run: chosen.id });
    showPanel();
  };
  panel.replaceChildren(
    el("nav", {}, run && quietButton("← All runs", backToRuns), quietButton("Close", closePanel)),
    ...(run ? runView(run, data) : cellView(cell, openRun)),
  );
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
  } else if (target.id === "pause") {
    target.setAttribute("aria-pressed", target.getAttribute("aria-pressed") !== "true");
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

// A live page swaps in its new self, and puts the reader back where they were.

const FOCUSABLE = "main :is(button, input, summary, [tabindex='0'])";

function identity(node) {
  const cell = data.cells[node.dataset.cell];
  const own = cell ? [cell.from, cell.to] : [node.tagName, node.dataset.mode];
  return JSON.stringify([node.closest("[id]")?.id, own]);
}

function swapIn(fresh) {
  const focused = document.activeElement.matches(FOCUSABLE) && identity(document.activeElement);
  const opened = all("main details[open]").map((details) => details.id);
  const scrolled = all(".scroll").map((box) => [identity(box), box.scrollLeft]);
  const beingRead = (section) => section.getBoundingClientRect().bottom > 100;
  const anchor = scrollY > 0 && all("main section[id]").find(beingRead);
  const anchorTop = anchor && anchor.getBoundingClientRect().top;

  one("main").replaceWith(fresh.querySelector("main"));
  document.title = fresh.title;
  data = JSON.parse(one("#data").textContent);
  showControls();

  for (const details of all("main details")) details.open = opened.includes(details.id);
  for (const [key, left] of scrolled) all(".scroll").find((box) => identity(box) === key)?.scrollTo(left, 0);
  const focus = focused && all(FOCUSABLE).find((node) => identity(node) === focused);
  if (focus && focus.matches(".heat button")) setTabStop(focus);
  if (focus) focus.focus({ preventScroll: true });
  const moved = anchor && document.getElementById(anchor.id);
  if (moved) scrollBy(0, moved.getBoundingClientRect().top - anchorTop);
}

function reasonToWait() {
  if (one("#pause").getAttribute("aria-pressed") === "true") return "Paused";
  return !panel.hidden || !getSelection().isCollapsed ? "Held while you read" : "";
}

async function keepFresh(seconds) {
  const say = (text) => one("#live").textContent !== text && (one("#live").textContent = text);
  let shown = "";
  let updated = Date.now();
  for (say("Live"); ; ) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (document.hidden) continue;
    try {
      if (!reasonToWait()) {
        const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(30000) });
        const text = await response.text();
        const fresh = text === shown ? null : new DOMParser().parseFromString(text, "text/html");
        if (!response.ok || (fresh && !fresh.querySelector("main #data"))) throw new Error("not a report");
        if (fresh && !reasonToWait()) {
          swapIn(fresh);
          shown = text;
        }
        updated = Date.now();
      }
      say(reasonToWait() || "Live");
    } catch {
      say(`No answer from the server: this is from ${moment(updated)}`);
    }
  }
}

showControls();
showPanel();
if (document.body.dataset.refresh) keepFresh(Number(document.body.dataset.refresh));
