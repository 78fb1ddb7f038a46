// Flame graphs of the contention rows, root at the top: all waiting, then the lock, then the stack.

function flameNode(name, parent, style) {
  return { name, parent, style, ns: 0, children: new Map(), locations: new Set() };
}

function addToFlame(root, lock, path, ns) {
  const descend = (node, key, name, style) => {
    if (!node.children.has(key)) node.children.set(key, flameNode(name, node, style));
    const child = node.children.get(key);
    child.ns += ns;
    return child;
  };
  root.ns += ns;
  let node = descend(root, lock, lock.name, "group");
  for (const { name, location } of path) {
    node = descend(node, name, name, /^\[.*\]$/.test(name) ? "placeholder" : "");
    if (location) node.locations.add(location);
  }
}

// Rows that the page left out still have their width, so that each lock has its total.
function flameTree(side) {
  const root = flameNode("all waiting", null, "group");
  const wanted = (lock) => !narrowing.lock || lock === narrowing.lock;
  for (const [lock, waiter, holder, holderSite, ns] of report.contention) {
    const stack = stacks[side === "waiter" ? waiter : holder];
    const missing = side === "waiter" ? "unknown" : noHolder(texts[holderSite]);
    const path = stack ? [...stack].reverse() : [{ name: `[${missing}]` }];
    if (wanted(locks[lock])) addToFlame(root, locks[lock], path, ns);
  }
  for (const row of report.locks) {
    const lock = locks[row.lock];
    const rest = row.waits.total_ns - (root.children.get(lock)?.ns ?? 0);
    if (wanted(lock) && rest > 0) addToFlame(root, lock, [{ name: "[smaller stacks]" }], rest);
  }
  return root;
}

const widestFirst = (node) => [...node.children.values()].sort((a, b) => b.ns - a.ns);

class FlameGraph {
  static ROW = 22;
  static NARROWEST = 0.002; // of the width; zooming in shows more

  constructor(side, firstHue) {
    Object.assign(this, { side, firstHue, element: byId(`${side}-flame`), search: "" });
    const sibling = (step) => {
      const siblings = this.current.parent ? widestFirst(this.current.parent) : [];
      return siblings[siblings.indexOf(this.current) + step];
    };
    this.element.addEventListener(
      "keydown",
      onKeys({
        ArrowUp: () => this.moveTo(this.current.parent),
        ArrowDown: () => this.moveTo(widestFirst(this.current)[0]),
        ArrowLeft: () => this.moveTo(sibling(-1)),
        ArrowRight: () => this.moveTo(sibling(1)),
        Escape: () => this.zoom(this.root),
      }),
    );
    narrowing.listeners.push(() => this.rebuild());
    this.rebuild();
  }

  rebuild() {
    this.root = this.zoomed = this.current = flameTree(this.side);
    this.render();
  }

  highlight(search) {
    this.search = search.toLowerCase();
    this.render();
  }

  zoom(node) {
    this.zoomed = this.current = node;
    this.render();
    this.moveTo(node);
  }

  // The graph is one tab stop, on its current frame.
  moveTo(node) {
    if (!this.buttons.has(node)) return;
    this.buttons.get(this.current).tabIndex = -1;
    this.current = node;
    this.buttons.get(node).tabIndex = 0;
    this.buttons.get(node).focus();
  }

  addButton(node, depth, left, width, classes) {
    const hash = [...node.name].reduce(
      (total, letter) => (total * 31 + letter.charCodeAt(0)) % 997,
      0,
    );
    const matches = this.search && node.name.toLowerCase().includes(this.search);
    const label = [
      node.name,
      [...node.locations].slice(0, 4).join(", "),
      `${duration(node.ns)}, ${share(node.ns, this.root.ns)} of the waiting`,
    ]
      .filter(Boolean)
      .join("\n");
    const attributes = {
      style: `top: ${depth * FlameGraph.ROW}px; left: ${100 * left}%; width: ${100 * width}%;
              --hue: ${this.firstHue + (hash % 32)}`,
      tabindex: node === this.current ? 0 : -1,
      "aria-label": label,
      onclick: () => this.zoom(node),
      ...tooltipOf(label),
    };
    const name = cut(node.name, Math.floor(width * this.letters) - 1);
    const text = node.style === "group" ? `${name}: ${duration(node.ns)}` : name;
    const selector = `button.${node.style}.${classes}.${matches ? "match" : ""}`;
    this.buttons.set(node, html(selector, attributes, width * this.letters > 4 && text));
    this.depth = Math.max(this.depth, depth + 1);
  }

  addSubtree(node, depth, left) {
    const width = node.ns / this.zoomed.ns;
    if (width < FlameGraph.NARROWEST) return;
    this.addButton(node, depth, left, width, "");
    for (const child of widestFirst(node)) {
      this.addSubtree(child, depth + 1, left);
      left += child.ns / this.zoomed.ns;
    }
  }

  render() {
    this.buttons = new Map();
    this.depth = 0;
    this.letters = this.element.clientWidth / LETTER_WIDTH;
    if (!this.root.ns) return setChildren(this.element, html("div.empty", "No thread waited."));

    const callers = [];
    for (let node = this.zoomed.parent; node; node = node.parent) callers.unshift(node);
    callers.forEach((node, depth) => this.addButton(node, depth, 0, 1, "above"));
    this.addSubtree(this.zoomed, callers.length, 0);
    const style = `height: ${this.depth * FlameGraph.ROW}px`;
    setChildren(this.element, html("div.frames", { style }, [...this.buttons.values()]));
  }
}

function showFlames() {
  const graphs = [new FlameGraph("holder", 190), new FlameGraph("waiter", 12)];
  byId("flame-search").addEventListener("input", ({ target }) => {
    for (const graph of graphs) graph.highlight(target.value);
  });
}
