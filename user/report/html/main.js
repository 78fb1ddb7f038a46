// The page's own controls, and the order in which its parts are built.

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const setDark = (dark) => {
    document.documentElement.className = dark ? "dark" : "light";
    document.dispatchEvent(new Event("themechange"));
  };
  system.addEventListener("change", () => setDark(system.matches));
  byId("theme").addEventListener("click", () =>
    setDark(document.documentElement.className !== "dark"),
  );
  setDark(system.matches);
}

function setUpNarrowing() {
  const select = byId("focus");
  const ids = new Set([...report.locks.map(({ lock }) => lock), ...locks.keys()]);
  ids.delete(0);
  setChildren(
    select,
    html("option", { value: 0 }, "All locks"),
    [...ids].map((id) => html("option", { value: id }, cut(locks[id].name, 60))),
  );
  select.addEventListener("change", () => narrowing.set(locks[select.value]));
  narrowing.listeners.push(() => {
    select.value = locks.indexOf(narrowing.lock);
    select.classList.toggle("narrowed", Boolean(narrowing.lock));
  });
}

setUpTheme();
setUpNarrowing();
showSummary();
showFindings();
showOpenWaits();
showLocks();
showSpans();
showFlames();
showTimeline();
showOrder();
showLimits();
