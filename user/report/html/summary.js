// The first screen: the answer, the findings, and the threads that were still waiting.

function tile(target, title, value, remark, tone = "") {
  return html(
    `a.card.tile.${tone}`,
    { href: `#${target}` },
    html("h3", title),
    html("b", { title: value }, cut(value, 22)),
    html("span", { title: remark }, remark),
  );
}

function verdictTile() {
  const probed = `lock calls probed ${share(report.probed_fraction, 1)} of the time`;
  const present = Object.entries(report.severities).filter(([, number]) => number);
  if (!present.length) {
    const checked = report.lock_calls > 0;
    return tile(
      "findings",
      "Findings",
      checked ? "None" : "Not checked",
      probed,
      checked ? "good" : "",
    );
  }
  const [worst, ...rest] = present.map(([severity, number]) => counted(number, severity));
  const remark = rest.length ? `and ${rest.join(", ")}` : report.findings[0].title.split(":")[0];
  return tile("findings", "Findings", worst, remark, present[0][0]);
}

function causeTiles() {
  const worst = report.locks[0];
  if (!worst?.waits.total_ns) return [];
  const holder = worst.holders.find(({ stack }) => stack);
  const frame = holder && stacks[holder.stack][0];
  const caused = holder && `${share(holder.wait_ns, worst.waits.total_ns)} of its waiting`;
  return [
    tile(
      "locks",
      "Worst lock",
      locks[worst.lock].name,
      `${share(worst.waits.total_ns, report.wait_ns)} of all waiting`,
    ),
    holder &&
      tile("flames", "Held up by", frame.name, [frame.location, caused].filter(Boolean).join(", ")),
  ];
}

function showSummary() {
  document.title = `lockbpf: ${report.subject}`;
  byId("subject").textContent = report.subject.replace(/\.$/, "");
  const narrowed = [report.filter, report.top && `Only the top ${counted(report.top, "lock")}.`];
  setChildren(
    byId("coverage"),
    report.coverage,
    narrowed.map((text) => text && html("b", ` ${text}`)),
  );
  setChildren(
    byId("tiles"),
    verdictTile(),
    tile(
      "timeline",
      "Time spent waiting",
      duration(report.shown_wait_ns),
      `in ${counted(report.contentions, "wait")}, summed over threads`,
    ),
    causeTiles(),
  );
}

// "worker-1 holds A at ... and takes B at ...", side by side.
function stepView(step, open = false) {
  const acts = step.acts.map((act, i) =>
    html(
      "div",
      i ? "and" : threadView(step.thread, step.tid),
      ` ${act.verb} `,
      act.lock && lockName(locks[act.lock]),
      act.shared && " for reading",
      stackView(stacks[act.stack], open),
    ),
  );
  return html("div.step.columns", acts);
}

function evidenceView(finding) {
  const leftOut = finding.step_count - finding.steps.length;
  return html(
    "div.detail",
    finding.reason && html("p", finding.reason),
    finding.steps.map((step) => stepView(step, finding.kind === "deadlock")),
    leftOut > 0 && html("p.faint", `and ${counted(leftOut, "more step")}`),
    finding.stuck_count > 0 &&
      html(
        "details.step",
        html("summary", `${counted(finding.stuck_count, "more thread")} stuck behind it`),
        finding.stuck.map((step) => stepView(step)),
      ),
  );
}

function findingView(finding, index) {
  const card = html(
    `details.card.finding.${finding.severity}`,
    html(
      "summary",
      html("span.badge", finding.severity),
      html("b", finding.title.replaceAll(" -> ", " → ")),
      finding.count > 1 && html("span.faint", ` ${count(finding.count)} times`),
    ),
  );
  const addEvidence = () => card.children.length === 1 && card.append(evidenceView(finding));
  card.addEventListener("toggle", addEvidence);
  card.open = index < 3 && finding.severity === "error";
  if (card.open) addEvidence();
  return card;
}

function showFindings() {
  const FIRST = 6;
  const list = byId("finding-list");
  const rest = report.findings.length - FIRST;
  const showAll = () => setChildren(list, report.findings.map(findingView));
  const none = report.lock_calls
    ? `No findings, with lock calls probed ${share(report.probed_fraction, 1)} of the time.`
    : "No findings, but no lock call was seen: lock order was not checked.";
  setChildren(
    list,
    report.findings.slice(0, FIRST).map(findingView),
    rest > 0 && html("button", { onclick: showAll }, `Show ${count(rest)} more`),
    !report.findings.length && html("div.card.empty", none),
  );
}

function showOpenWaits() {
  if (!report.open_waits.length) return;
  const waited = (wait) => `${wait.older_than_trace ? "over " : ""}${duration(wait.wait_ns)}`;
  const columns = [
    {
      title: "Thread",
      key: (wait) => wait.thread,
      cell: (wait) => threadView(wait.thread, wait.tid),
    },
    { title: "For", key: (wait) => wait.wait_ns, cell: waited, numeric: true },
    {
      title: "Lock",
      key: (wait) => locks[wait.lock].name,
      cell: (wait) => lockName(locks[wait.lock]),
    },
    { title: "Waits at", cell: (wait) => stackView(stacks[wait.stack]) },
    {
      title: "Owner",
      cell: (wait) => (wait.owner ? threadView(wait.owner, wait.owner_tid) : "unknown"),
    },
    { title: "Taken at", cell: (wait) => stackView(stacks[wait.owner_stack]) },
    { title: "Owner asleep at", cell: (wait) => stackView(stacks[wait.owner_asleep]) },
  ];
  byId("stuck").hidden = false;
  byId("stuck").append(new Table({ columns, rows: report.open_waits, sortedBy: "For" }).element);
}

function showLimits() {
  const leftOut = Object.entries(report.left_out)
    .filter(([, number]) => number)
    .map(([noun, number]) => counted(number, noun));
  const caveats = [...report.caveats];
  if (leftOut.length)
    caveats.push(
      `To keep this page small it leaves out the least: ${leftOut.join(", ")}. -f json has all.`,
    );
  setChildren(
    byId("caveats"),
    (caveats.length ? caveats : ["None."]).map((text) => html("li", text)),
  );

  const recordings = report.recordings
    .filter(({ start_ms }) => start_ms)
    .map(({ host, kernel, start_ms }) => {
      const date = new Date(start_ms).toISOString().slice(0, 19).replace("T", " ");
      return `Recorded on ${host} (Linux ${kernel}) at ${date} UTC.`;
    });
  const lines = [...recordings, `${counted(report.events, "event")}; lockbpf ${report.version}.`];
  setChildren(
    byId("origin"),
    lines.map((line) => [line, html("br")]),
  );
}
