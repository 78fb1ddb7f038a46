// The order graph. The steps of cycles and violations have their finding's colour.

const MAX_EDGES = 60;
const SEVERITIES = ["error", "warning", "note"];

function edgeShape(edge) {
  if (edge.from === edge.to) {
    const { x, y } = edge.from;
    const top = y - NODE_HEIGHT / 2;
    return {
      line: `M${x - 12},${top} C${x - 14},${top - 16} ${x + 14},${top - 16} ${x + 12},${top}`,
      head: `M${x + 12},${top - 1} l-4,-6 l7,0 z`,
    };
  }
  const end = edge.points.at(-1);
  const back = edge.backward ? 1 : -1;
  const line = edge.points.map(({ x, y }, i) => {
    if (i % 4 !== 2) return `${i ? "L" : "M"}${x},${y}`;
    const from = edge.points[i - 1];
    return `C${(from.x + x) / 2},${from.y} ${(from.x + x) / 2},${y} ${x},${y}`;
  });
  return { line: line.join(" "), head: `M${end.x + back},${end.y} l${8 * back},-3.5 l0,7 z` };
}

function actsAsButton(label, action) {
  const onkeydown = onKeys({ Enter: action, " ": action });
  return {
    tabindex: 0,
    role: "button",
    "aria-label": label,
    onclick: action,
    onkeydown,
    ...tooltipOf(label),
  };
}

function edgeView(edge) {
  const { line, head } = edgeShape(edge);
  const label = `${edge.from.lock.name} → ${edge.to.lock.name}, ${counted(edge.count, "time")}`;
  const choose = () => {
    byId("order-graph").querySelector(".edge.chosen")?.classList.remove("chosen");
    view.classList.add("chosen");
    setChildren(
      byId("edge-detail"),
      html("p.faint", `Seen ${counted(edge.count, "time")}. One of them:`),
      stepView(edge.example),
    );
  };
  const classes = ["edge", edge.severity && `marked ${edge.severity}`, !edge.blocking && "tried"];
  const view = svg(
    "g",
    { class: classes.filter(Boolean).join(" "), ...actsAsButton(label, choose) },
    svg("path", { class: "target", d: line }),
    svg("path", { class: "line", d: line }),
    svg("path", { class: "head", d: head }),
  );
  return view;
}

function nodeView({ lock, text, x, y, width, height }, edges) {
  const touches = (edge) => edge.from.lock === lock || edge.to.lock === lock;
  const severity = SEVERITIES.find((name) =>
    edges.some((edge) => touches(edge) && edge.severity === name),
  );
  const chosen = lock === narrowing.lock;
  const toggle = () => {
    narrowing.set(chosen ? null : lock);
    byId("order").scrollIntoView({ block: "nearest" });
    showTooltip(null);
  };
  return svg(
    "g",
    {
      class: `node ${severity ?? ""} ${chosen ? "chosen" : ""}`,
      ...actsAsButton(lock.name, toggle),
    },
    svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 7 }),
    svg("text", { x, y: y + 4 }, text),
  );
}

function drawOrder() {
  const wanted = report.edges
    .filter(({ from, to }) => !narrowing.lock || [locks[from], locks[to]].includes(narrowing.lock))
    .filter(({ severity }) => severity || !byId("cycles-only").checked);
  const nodes = new Map();
  const nodeOf = (id) => {
    const text = cut(locks[id].name, 30);
    if (!nodes.has(id))
      nodes.set(id, { lock: locks[id], text, width: 22 + LETTER_WIDTH * text.length });
    return nodes.get(id);
  };
  const edges = wanted
    .slice(0, MAX_EDGES)
    .map((edge) => ({ ...edge, from: nodeOf(edge.from), to: nodeOf(edge.to) }));

  setChildren(byId("edge-detail"));
  byId("order-note").textContent = [
    edges.length < wanted.length &&
      `${edges.length} of ${count(wanted.length)} edges: findings', then the most frequent.`,
    edges.length && "Click an edge for its stacks, or a lock for its neighbours alone.",
  ]
    .filter(Boolean)
    .join(" ");
  if (!edges.length) {
    const why = report.edges.length
      ? "No edge matches."
      : "No lock was seen taken while another was held.";
    return setChildren(byId("order-graph"), html("div.empty", why));
  }
  const { width, height } = layOutGraph([...nodes.values()], edges);
  // A wide graph shrinks while its names can be read, and scrolls after that.
  const style = `width: clamp(${0.7 * width}px, 100%, ${width}px)`;
  // Those of findings come first, and are drawn last to lie on top.
  const views = [
    [...edges].reverse().map(edgeView),
    [...nodes.values()].map((node) => nodeView(node, edges)),
  ];
  setChildren(byId("order-graph"), svg("svg", { viewBox: `0 0 ${width} ${height}`, style }, views));
}

function showOrder() {
  byId("cycles-only").addEventListener("change", drawOrder);
  narrowing.listeners.push(drawOrder);
  drawOrder();
}
