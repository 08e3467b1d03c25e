
// The live page fetches its own address again and patches itself, so focus, selections and open panels all stay.
// From the report's script it needs: one, all, data, place, panel, panelContents, readData and showControls.

(() => {
  const status = one("#live");
  const period = Number(status.dataset.seconds) * 1000;
  const clock = (time) => `${new Date(time).toISOString().slice(11, 19)} UTC`;
  let shownText = "";
  let updated = Date.now();
  let answered = true;
  let linked = null;
  let explanation = null;
  let pointer = null;
  let turn = 0;

  const isPaused = () => one("#pause").getAttribute("aria-pressed") === "true";

  function say() {
    const isOld = Date.now() - updated > 4 * period;
    const asOf = Date.now() - updated > 864e5 ? new Date(updated).toISOString().slice(0, 10) : clock(updated);
    let [text, look] = ["Live", "fresh"];
    if (!answered) [text, look] = [`No answer from the server: this is from ${asOf}`, "stale"];
    else if (isPaused()) [text, look] = [`Paused: this is from ${asOf}`, ""];
    else if (isOld) [text, look] = [`Waiting for the server: this is from ${asOf}`, "stale"];
    if (status.textContent !== text) status.textContent = text;
    status.className = look;
  }

  // Patching

  // What makes a node the same one in the next version. A node with no key is known by its place among its like.
  function keyOf(node, cells) {
    if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
    if (node.id) return `#${node.id}`;
    let own = node.classList[0] ?? "";
    if (node.matches("tr") && node.closest(".heat")) own = nameOf(node.cells[0]);
    else if (node.matches(".heat tr > *")) own = nameOf(node.closest("table").rows[0].cells[node.cellIndex]);
    else if (node.matches("[data-cell], g > *")) own = "";
    else if (node.matches("option")) own = node.value;
    else if (node.matches("tr, li")) {
      const inner = node.querySelector("[data-cell], [data-run]");
      const cell = cells[inner?.dataset.cell];
      own = cell ? JSON.stringify([cell.from, cell.to]) : (inner?.dataset.run ?? "");
    }
    return `${node.nodeName} ${own}`;
  }

  function nameOf(heading) {
    if (!heading) return "";
    return `${heading.matches(".total")} ${heading.querySelector("[title]")?.title ?? heading.textContent}`;
  }

  // Keys are worked out before anything changes, since they depend on the headings and on the data.
  function keysOf(root, cells) {
    const keys = new Map();
    const walker = document.createTreeWalker(root);
    while (walker.nextNode()) keys.set(walker.currentNode, keyOf(walker.currentNode, cells));
    return keys;
  }

  function patch(node, fresh, keys) {
    if (node.nodeType !== Node.ELEMENT_NODE) {
      if (node.data !== fresh.data) node.data = fresh.data;
      return;
    }
    if (node.matches("select") && node === document.activeElement) return; // Its list may be open.
    const isReaders = (name) => name === "open" || name === "style";
    for (const { name } of [...node.attributes]) if (!isReaders(name) && !fresh.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of fresh.attributes) {
      if (!isReaders(name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    if (fresh.hasAttribute("style")) node.style.cssText = fresh.style.cssText;
    if (fresh.onclick) node.onclick = fresh.onclick;
    patchChildren(node, fresh, keys);
  }

  function patchChildren(node, fresh, keys) {
    const spare = Map.groupBy(node.childNodes, (child) => keys.get(child));
    const wanted = [...fresh.childNodes].map((child) => {
      const old = spare.get(keys.get(child))?.shift();
      if (old) patch(old, child, keys);
      return old ?? child;
    });
    for (const left of [...spare.values()].flat()) left.remove();
    // A node that is moved loses its focus and its selection, so the others move around the one that has them.
    const held = [getSelection().isCollapsed ? null : getSelection().anchorNode, document.activeElement];
    const pivot = wanted.findIndex((child) => child.parentNode === node && held.some((one) => child.contains(one)));
    let next = null;
    for (let index = wanted.length - 1; index >= 0; index--) {
      const child = wanted[index];
      const isPlaced = child.parentNode === node && child.nextSibling === next;
      if (index === pivot) while (child.nextSibling !== next) child.before(child.nextSibling);
      else if (!isPlaced) node.insertBefore(child, next);
      next = child;
    }
  }

  // Rows and columns that are on the screen keep their order, and new states come after them.
  function keepOrder(table, fresh) {
    if (!table || !fresh) return;
    const ranks = (headings) => new Map([...headings].map((heading, index) => [nameOf(heading), index]));
    const sorted = (nodes, known, headingOf) => {
      const rank = (node) => (headingOf(node).matches(".total") ? 2e6 : (known.get(nameOf(headingOf(node))) ?? 1e6));
      return [...nodes].sort((a, b) => rank(a) - rank(b));
    };
    const rows = ranks([...table.tBodies[0].rows].map((row) => row.cells[0]));
    fresh.tBodies[0].replaceChildren(...sorted(fresh.tBodies[0].rows, rows, (row) => row.cells[0]));
    const [corner, ...headings] = fresh.rows[0].cells;
    const order = [corner, ...sorted(headings, ranks(table.rows[0].cells), (cell) => cell)].map((cell) => cell.cellIndex);
    for (const row of fresh.rows) row.replaceChildren(...order.map((index) => row.cells[index]).filter(Boolean));
  }

  // Gives a function that scrolls `box` until what is being read in `root` is where it was.
  function holdStill(root, box) {
    const frame = root.getBoundingClientRect();
    const top = Math.max(frame.top, one(".top").getBoundingClientRect().bottom) + (root === panel ? 60 : 0);
    const inView = (node) => {
      const { top: above, bottom, height } = node.getBoundingClientRect();
      return height > 0 && bottom > top && above < innerHeight;
    };
    const selected = getSelection().isCollapsed ? null : getSelection().anchorNode?.parentElement;
    const pointed = pointer && document.elementFromPoint(...pointer);
    const isAtTop = box.scrollTop === 0;
    const first = isAtTop ? [] : [...root.querySelectorAll("h2, h3, p, tr, li")].filter(inView).slice(0, 30);
    // At the very top, a notice that comes up must be seen.
    const chosen = isAtTop ? [selected] : [selected, pointed?.closest("tr, li, p"), document.activeElement.closest("tr, li")];
    const anchors = [...chosen, ...first]
      .filter((node) => node && root.contains(node) && inView(node))
      .map((node) => [node, node.getBoundingClientRect().top]);
    return () => {
      const [node, was] = anchors.find(([each]) => each.isConnected && each.getBoundingClientRect().height) ?? [];
      if (node) box.scrollTop += node.getBoundingClientRect().top - was;
    };
  }

  function showPage(fresh) {
    const [main, freshMain] = [one("main"), fresh.querySelector("main")];
    const restore = holdStill(main, document.scrollingElement);
    for (const table of all(".heat")) keepOrder(table, fresh.getElementById(table.id));
    const freshCells = JSON.parse(fresh.querySelector("#data").textContent).cells;
    const layout = one("main > .columns")?.className;
    patchChildren(main, freshMain, new Map([...keysOf(main, data.cells), ...keysOf(freshMain, freshCells)]));
    if (layout && scrollY > 0 && one("main > .columns")) one("main > .columns").className = layout;
    document.title = fresh.title;
    readData();
    showControls();
    restore();
  }

  function showPanelAgain() {
    if (linked?.id === place.get("run")) data.linked = linked;
    const isExplained = (cell) => cell.from === explanation?.from && cell.to === explanation?.to;
    Object.assign(data.cells.find(isExplained) ?? {}, explanation);
    const contents = panelContents();
    if (panel.hidden || !contents) return;
    const fresh = document.createElement("div");
    fresh.append(...contents);
    const restore = holdStill(panel, panel);
    patchChildren(panel, fresh, new Map([...keysOf(panel, []), ...keysOf(fresh, [])]));
    restore();
  }

  // Fetching

  const get = (address) => fetch(address, { cache: "no-store", signal: AbortSignal.timeout(6 * period) });
  const own = (path) => new URL(path, location.origin + location.pathname);
  const listed = () => data.allRuns.find((run) => run.id === place.get("run"));

  // An open run stays open when newer ones push it off its list, or out of the server's memory.
  async function findLinkedRun() {
    const id = place.get("run");
    if (!id || listed()) return;
    const response = await get(own(`api/run?${new URLSearchParams({ id })}`));
    if (response.ok) linked = await response.json();
  }

  // Explaining every cell at every update would cost the server too much, so it is asked about the open one.
  async function findExplanation() {
    const pair = { from: place.get("from"), to: place.get("to") };
    if (pair.from === null || pair.to === null || place.has("run")) return;
    if (isPaused() && pair.from === explanation?.from && pair.to === explanation?.to) return;
    const response = await get(own(`api/cell?${new URLSearchParams([...Object.entries(pair), ...new URLSearchParams(location.search)])}`));
    if (response.ok) explanation = { ...(await response.json()), ...pair };
  }

  async function update() {
    const mine = ++turn;
    try {
      const response = await get(own(isPaused() ? "healthz" : location.search));
      const text = await response.text();
      if (mine !== turn) return;
      if (!response.ok) throw new Error(`status ${response.status}`);
      if (!isPaused() && !response.url.endsWith("/healthz")) {
        linked = listed() ?? linked;
        if (text !== shownText) {
          const fresh = new DOMParser().parseFromString(text, "text/html");
          if (!fresh.querySelector("main #data")) throw new Error("not a report");
          showPage(fresh);
          showPanelAgain();
          shownText = text;
        }
        updated = Date.now() - 1000 * Number(response.headers.get("Age"));
      }
      await findLinkedRun();
      await findExplanation();
      showPanelAgain();
      answered = true;
    } catch {
      if (mine === turn) answered = false;
    }
    say();
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.matches("#filters select")) return;
    const address = new URL(location.href);
    address.searchParams.delete(target.name);
    if (target.name === "since") address.searchParams.delete("until");
    if (target.value) address.searchParams.set(target.name, decodeURIComponent(target.value));
    location.assign(address);
  });
  one("#pause").addEventListener("click", ({ target }) => {
    target.setAttribute("aria-pressed", !isPaused());
    if (isPaused()) say();
    else update();
  });
  document.addEventListener("pointermove", (event) => (pointer = [event.clientX, event.clientY]));
  document.documentElement.addEventListener("pointerleave", () => (pointer = null));
  document.addEventListener("visibilitychange", () => document.hidden || update());
  addEventListener("hashchange", update);
  // If this fails, so will the next update, which says so.
  document.addEventListener("click", ({ target }) => target.closest("[data-cell]") && findExplanation().then(showPanelAgain, () => {}));
  // Back brings a page from the browser's cache, with the menu as it was left.
  addEventListener("pageshow", () => all("#filters option").forEach((option) => (option.selected = option.defaultSelected)));

  (async () => {
    say();
    setInterval(say, 1000);
    if (!panel.hidden) await update();
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, period));
      if (!document.hidden) await update();
    }
  })();
})();
