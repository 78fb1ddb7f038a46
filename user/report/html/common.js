// The data, and what every part of the page uses to show it. Names come from the traced program, so
// they enter the page only as text nodes, never as markup.

const LETTER_WIDTH = 7.3; // of the 12px monospace font

const byId = (id) => document.getElementById(id);

// A table of html_tables.h. Rows are numbered from 1, and 0 stands for none.
function loadTable(name, decode) {
  return [null, ...JSON.parse(byId(`${name}-data`).textContent).map(decode)];
}

const texts = loadTable("text", (text) => text);
const frames = loadTable("frame", ([name, location]) => ({
  name: texts[name],
  location: texts[location],
}));
const stacks = loadTable("stack", (ids) => ids.map((id) => frames[id]));
const locks = loadTable("lock", (lock) => lock);
const threads = loadTable("thread", (thread) => thread);
const report = JSON.parse(byId("report-data").textContent);

// Strings among the children become text; nothing, false and empty strings are left out.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

// html("div.card.flame", { id: "x" }, child, ...). The attributes may be left out.
function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  return fill(element, attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function setChildren(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const count = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

// Fits a name into so many letters. Template arguments go first, then outer scopes, then the end.
function cut(name, length) {
  if (name.length <= length) return name;
  let text = name;
  while (text.length > length && /<[^<>]*>/.test(text)) text = text.replace(/<[^<>]*>/g, "‹›");
  const scopes = text.split("::");
  while (scopes.length > 1 && text.length > length) {
    scopes.shift();
    text = `…${scopes.join("::")}`;
  }
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

const threadView = (name, tid) => [html("b", name), tid && html("span.faint", ` ${tid}`)];

// These two round as the text report does.
function duration(ns) {
  const units = [
    ["ns", 1, 0],
    ["µs", 1e3, 9.95],
    ["ms", 1e6, 9.95],
    ["s", 1e9, 99.95],
  ];
  const [name, size, decimalBelow] = units.find((unit) => ns / unit[1] < 999.5) ?? units.at(-1);
  return `${(ns / size).toFixed(ns / size < decimalBelow ? 1 : 0)} ${name}`;
}

function share(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 1) return "<1%";
  return percent > 99 && percent < 100 ? "99%" : `${percent.toFixed(0)}%`;
}

const lockName = (lock) => html("code.lock", { title: lock.name }, cut(lock.name, 60));

const frameView = (frame) => [
  html("span", { title: frame.name }, cut(frame.name, 100)),
  html("span.faint", ` ${frame.location ?? ""}`),
];

// The innermost frame, which opens to show its callers.
function stackView(stack, open = false) {
  if (!stack) return html("div.stack.faint", "no stack");
  if (stack.length === 1) return html("div.stack", frameView(stack[0]));
  return html(
    "details.stack",
    { open: open ? "" : undefined },
    html("summary", frameView(stack[0])),
    html(
      "ol",
      stack.slice(1).map((frame) => html("li", frameView(frame))),
    ),
  );
}

// Why a wait has no holder's stack, by its holder_site.
function noHolder(holderSite) {
  return holderSite === "none" ? "lock free, waiter not yet running" : "holder unknown";
}

function showTooltip(text, x, y) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  tooltip.style.left = `${clamp(x + 12, 0, document.documentElement.clientWidth - width - 4)}px`;
  tooltip.style.top = `${y + height + 20 > innerHeight ? y - height - 8 : y + 16}px`;
}

// The attributes that give an element a tooltip, for the pointer and for the keyboard.
function tooltipOf(text) {
  return {
    onpointermove: (event) => showTooltip(text, event.clientX, event.clientY),
    onpointerleave: () => showTooltip(null),
    onblur: () => showTooltip(null),
    onfocus: ({ target }) => {
      const box = target.getBoundingClientRect();
      if (target.matches(":focus-visible")) showTooltip(text, box.left, box.bottom - 12);
    },
  };
}

// Runs the action that a key has, and leaves the browser's own shortcuts alone.
function onKeys(actions) {
  return (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  };
}

// The one lock that the flame graphs, the timeline and the order graph are narrowed to, or null.
const narrowing = {
  lock: null,
  listeners: [],
  set(lock) {
    this.lock = lock;
    for (const listener of this.listeners) listener();
  },
};
