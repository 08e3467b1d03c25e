// Draws what a run said. Text from traces only ever becomes text nodes, never markup.

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export function button(className, text, onClick) {
  const node = element("button", className, text);
  node.onclick = onClick;
  return node;
}

const ROLES = { call: "calls", tool: "result", input: "in", output: "out" };

function duration(milliseconds) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return milliseconds < 1 ? "<1 ms" : `${Math.round(milliseconds)} ms`;
}

export function drawEntries(entries) {
  return element("div", "entries", ...entries.map(({ role, name, text }) => element(
    "div", `entry ${role}`,
    element("span", "role", ROLES[role] ?? role),
    element("div", "text", name && element("span", "name", name), text.trim() || (role !== "call" && element("i", "", "nothing"))),
  )));
}

// Text that its box cuts off gets a button. This measures, so the nodes must be on the page.
export function markLong(root) {
  const long = [...root.querySelectorAll(".text")].filter((text) => text.scrollHeight > text.clientHeight + 1);
  for (const text of long) {
    if (text.classList.contains("long")) continue;
    text.classList.add("long");
    text.after(button("more", "", () => text.classList.toggle("open")));
  }
}

export function drawExchange(run) {
  const side = (title, text) => element("div", "side",
    element("span", "role", title), element("div", "text", text.trim() || element("i", "", "none recorded")));
  if (!run.has_content) return [];
  return [side("Request", run.request), side(run.answered_by ? `Answer, from ${run.answered_by}` : "Answer", run.final_answer)];
}

// All that the page lists for a run, in order: each is a gap, or has the row that picking it means.
export function blocksOf(run) {
  const [start, ...others] = run.rows.filter((row) => !("step" in row)).map((row) => ({ row, part: 0 }));
  const parts = run.parts.map((part) => (part.gap ? part : { ...part, row: run.rows[part.row] }));
  return [start, ...parts, ...others];
}

// `actions` is absent for an earlier turn, which is only read.
export function drawBlock(block, actions) {
  if (block.gap) return element("li", "gap", block.gap, actions && button("link", "Show the whole run (w)", actions.whole));
  const { row } = block;
  const isStep = "step" in row;
  const opens = isStep && !block.part;
  const pick = (side, text) => {
    if (!actions || (row.only && row.only !== side)) return null;
    const node = button(side, text, () => actions.pick(side, block));
    node.tabIndex = -1;
    return node;
  };
  const outside = block.entries && !isStep;
  const item = element("li", isStep || outside ? "step" : "pseudo",
    element("div", "head",
      element("span", "number", isStep && String(row.step + 1)),
      element("strong", opens || !block.entries ? "" : "later", row.state),
      opens && row.ending !== "well" && element("span", `tag ${row.ending}`, row.error || row.ending),
      element("span", "description", outside ? "outside any step" : block.part ? "goes on" : row.description),
      opens && element("span", "time", duration(row.milliseconds)),
      element("span", "picks", pick("last", "last success"), pick("first", "first failure"))),
    block.entries && drawEntries(block.entries),
    opens && drawRecorded(row));
  item.style.setProperty("--depth", Math.min(row.depth ?? 0, 8));
  if (actions) item.onclick = () => actions.move(block);
  return item;
}

// The conversation tells each message once. This is the step's own record, repeats and all.
function drawRecorded(row) {
  const entries = ["input", "output"].filter((role) => row[role] != null).map((role) => ({ role, text: row[role] }));
  return entries.length && element("div", "recorded", element("span", "role", "As recorded"), drawEntries(entries));
}

export function disclosure(summary, fill) {
  const node = element("details", "", element("summary", "", ...summary));
  node.addEventListener("toggle", async () => {
    node.append(...await fill());
    markLong(node);
  }, { once: true });
  return node;
}

export function drawTurn(turn) {
  const blocks = blocksOf(turn).filter((block) => block.gap || block.entries);
  return [
    element("div", "exchange", ...drawExchange(turn)),
    element("ol", "blocks", ...blocks.map((block) => drawBlock(block))),
  ];
}
