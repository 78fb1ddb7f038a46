// The lock table, each lock's holders and histograms, and the span table.

// Bucket i counts durations from 2^i ns. All histograms share one axis, so that they compare.
function bucketRange() {
  const used = [...report.locks, ...report.spans]
    .flatMap((row) => [row.waits, row.holds, row.calls])
    .flatMap((times) => times?.buckets.flatMap((number, i) => (number ? [i] : [])) ?? []);
  return {
    first: used.reduce((a, b) => Math.min(a, b), 10),
    end: used.reduce((a, b) => Math.max(a, b), 20) + 1,
  };
}

const buckets = bucketRange();

function histogram(times, classes) {
  if (!times.count) return null;
  const most = Math.max(...times.buckets);
  const bars = [];
  for (let i = buckets.first; i < buckets.end; i++) {
    const number = times.buckets[i] ?? 0;
    const height = number ? `max(2px, ${(100 * number) / most}%)` : "0";
    const label = `${duration(2 ** i)} to ${duration(2 ** (i + 1))}: ${count(number)}`;
    bars.push(html("span", tooltipOf(label), html("i", { style: `height: ${height}` })));
  }
  return html(`div.histogram.${classes}`, { role: "img", "aria-label": percentiles(times) }, bars);
}

function percentiles(times) {
  const [median, p99, max] = [times.p50_ns, times.p99_ns, times.max_ns].map(duration);
  return `median ${median}, p99 ${p99}, max ${max}`;
}

function histogramAxis() {
  const labels = [];
  for (let ns = 10; ns < 2 ** buckets.end; ns *= 10) {
    const left = (100 * (Math.log2(ns) - buckets.first)) / (buckets.end - buckets.first);
    const text = duration(ns).replace(".0", "");
    if (left > 3 && left < 97) labels.push(html("span", { style: `left: ${left}%` }, text));
  }
  return html("div.axis", labels);
}

function largeHistogram(times, noun) {
  if (!times.count) return html("h3", `No ${noun}s seen`);
  const title = html("h3", `${counted(times.count, noun)}: ${percentiles(times)}`);
  return [title, histogram(times, `large.${noun}s`), histogramAxis()];
}

// What a holder did while others waited for it.
function activityView(holder) {
  const did = holder.activity;
  const parts = [
    ["running", "running", did.running_ns],
    ["waiting for a CPU", "span", did.preempted_ns],
    [`asleep in ${did.sleep_call}`, "hold", did.sleep_call_ns],
    [did.sleep_call_ns ? "asleep elsewhere" : "asleep", "aside", did.asleep_ns - did.sleep_call_ns],
    [`waiting for ${cut(locks[did.blocked_on]?.name ?? "", 60)}`, "blocked", did.blocked_on_ns],
    ["waiting for other locks", "blocked", did.blocked_ns - did.blocked_on_ns],
  ].filter(([, , ns]) => ns >= holder.wait_ns / 100 && ns > 0);
  parts.sort((a, b) => b[2] - a[2]);
  if (!parts.length) return null;

  const bars = parts.map(([, colour, ns]) =>
    html(`i.${colour}`, { style: `width: ${(100 * ns) / holder.wait_ns}%` }),
  );
  return [
    html("div.activity", bars),
    html("div", parts.map(([what, , ns]) => `${what} ${share(ns, holder.wait_ns)}`).join(", ")),
    did.sleep_stack &&
      did.sleep_call_ns >= holder.wait_ns / 10 && [
        html("span.faint", "sleeping at"),
        stackView(stacks[did.sleep_stack]),
      ],
  ];
}

function holderView(holder, row) {
  const where = holder.holder_site === "release" ? "unlocked here" : "locked here";
  return html(
    "div.holder",
    html("b", share(holder.wait_ns, row.waits.total_ns)),
    html(
      "div",
      holder.stack ? stackView(stacks[holder.stack]) : noHolder(holder.holder_site),
      holder.stack && html("div.faint", `${where}, mostly by ${holder.thread} ${holder.tid || ""}`),
      activityView(holder),
    ),
  );
}

function lockDetail(row) {
  const lock = locks[row.lock];
  const narrow = () => {
    narrowing.set(lock);
    byId("flames").scrollIntoView();
  };
  const holders = row.holders.filter(
    (holder, i) => !i || holder.wait_ns >= row.waits.total_ns / 100,
  );
  const rest = row.waits.total_ns - sum(holders, (holder) => holder.wait_ns);
  return html(
    "div.lock-detail",
    html(
      "div",
      html(
        "h3",
        holders.length ? "The waiting was caused by" : "No holder was seen to delay anyone",
      ),
      holders.map((holder) => holderView(holder, row)),
      rest > row.waits.total_ns / 20 &&
        html(
          "div.holder",
          html("b", share(rest, row.waits.total_ns)),
          "other places: see the flame graph",
        ),
      row.origin && [
        html("h3", row.origin_is_init ? "Initialised at" : "First taken at"),
        stackView(stacks[row.origin]),
      ],
      row.probed_wait_ns &&
        html("p.faint", `Not counted: ${duration(row.probed_wait_ns)} of waiting while probed.`),
      html("button.more", { onclick: narrow }, "Narrow the graphs to this lock"),
    ),
    html("div", largeHistogram(row.waits, "wait"), largeHistogram(row.holds, "hold")),
  );
}

function lockCell(row) {
  const { kind, pid, program } = locks[row.lock];
  const remarks = [
    kind,
    row.instances > 1 && `×${count(row.instances)}`,
    report.processes > 1 && program && `in ${program}`,
    report.processes > 1 && report.recordings.length === 1 && `(pid ${pid})`,
  ];
  return [lockName(locks[row.lock]), html("span.faint", ` ${remarks.filter(Boolean).join(" ")}`)];
}

function shareCell(ns) {
  const width = (100 * ns) / report.wait_ns;
  return [share(ns, report.wait_ns), html("span.meter", html("i", { style: `width: ${width}%` }))];
}

const average = (times) => (times.count ? times.total_ns / times.count : 0);

function lockTable(rows, opened) {
  const columns = [
    { title: "Lock", key: (row) => locks[row.lock].name.toLowerCase(), cell: lockCell },
    numberColumn("Wait", (row) => row.waits.total_ns, duration, "Summed over threads"),
    numberColumn(
      "Share",
      (row) => (locks[row.lock].kind === "futex" ? 0 : row.waits.total_ns),
      shareCell,
    ),
    numberColumn("Waits", (row) => row.waits.count, count),
    numberColumn("p99", (row) => row.waits.p99_ns, duration),
    numberColumn("Max", (row) => row.waits.max_ns, duration),
    { title: "Wait times", cell: (row) => histogram(row.waits, "waits") },
    numberColumn("Taken", (row) => row.acquisitions, count, "Acquisitions seen while probing"),
    numberColumn("Hold avg", (row) => average(row.holds), duration),
    { title: "Hold times", cell: (row) => histogram(row.holds, "holds") },
  ];
  return new Table({ columns, rows, opened, detail: lockDetail, sortedBy: "Wait" });
}

function showLocks() {
  const [worst] = report.locks;
  const table = lockTable(report.locks, worst?.waits.total_ns ? [worst] : []);
  byId("lock-search").addEventListener("input", ({ target }) => {
    table.filter((row) => locks[row.lock].name.toLowerCase().includes(target.value.toLowerCase()));
  });
  setChildren(
    byId("lock-table"),
    worst ? table.element : html("div.card.empty", "No lock was seen."),
  );
  if (!report.unclassified.length) return;

  const title = `Futex waits that may be idle, and are not counted (${report.unclassified.length})`;
  byId("locks").append(
    html(
      "p",
      html("details", html("summary.faint", title), lockTable(report.unclassified).element),
    ),
  );
}

function showSpans() {
  if (!report.spans.length) return;
  const columns = [
    {
      title: "Function",
      key: (span) => span.function,
      cell: (span) => html("code", cut(span.function, 100)),
    },
    numberColumn("Calls", (span) => span.calls.count, count),
    numberColumn("Total", (span) => span.calls.total_ns, duration),
    numberColumn("p99", (span) => span.calls.p99_ns, duration),
    numberColumn("Max", (span) => span.calls.max_ns, duration),
    { title: "Call times", cell: (span) => histogram(span.calls, "holds") },
    numberColumn("Lock wait", (span) => span.wait_ns, duration),
    { title: "Mostly for", cell: (span) => span.lock && lockName(locks[span.lock]) },
  ];
  byId("spans").hidden = false;
  byId("spans").append(new Table({ columns, rows: report.spans, sortedBy: "Total" }).element);
}
