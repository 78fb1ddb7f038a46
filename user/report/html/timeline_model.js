// The timeline's intervals, as a row for each thread with lanes for its spans, then its locks.

const LANE_HEIGHT = 17;
const ROW_PADDING = 3;
const MAX_LANES = 4; // of each sort; deeper intervals share the last

function decodeIntervals(type) {
  return report.timeline[type].kept.map((fields) => {
    const [thread, start, length, subject, stack, aside, holder, holderStack, holderSite, until] =
      fields;
    const lock = type === "span" ? null : locks[subject];
    return {
      type,
      thread: threads[thread],
      start,
      end: start + length,
      lock,
      name: lock ? lock.name : texts[subject],
      stack: stacks[stack],
      remark: texts[aside],
      holder: threads[holder],
      holderStack: stacks[holderStack],
      holderSite: texts[holderSite],
      holderUntil: start + until,
    };
  });
}

// Each interval takes the first lane that is free, so callers are above what they call.
function packLanes(intervals) {
  const lanes = [];
  intervals.sort((a, b) => a.start - b.start || b.end - a.end);
  for (const interval of intervals) {
    let lane = lanes.find((candidate) => candidate.at(-1).end <= interval.start);
    if (!lane && lanes.length < MAX_LANES) lanes.push((lane = []));
    (lane ?? lanes.at(-1)).push(interval);
  }
  return lanes;
}

// A holder has a row even if none of its own intervals was kept, for the arrows to start from.
function layOutRows(intervals) {
  const rows = new Map();
  const rowOf = (thread) => {
    if (!rows.has(thread)) rows.set(thread, { thread, span: [], hold: [], wait: [] });
    return rows.get(thread);
  };
  for (const interval of intervals) {
    rowOf(interval.thread)[interval.type].push(interval);
    if (interval.holder) rowOf(interval.holder);
  }

  const order = (a, b) => a.recording - b.recording || a.pid - b.pid || a.tid - b.tid;
  let height = 0;
  const sorted = [...rows.values()].sort((a, b) => order(a.thread, b.thread));
  for (const row of sorted) {
    row.lanes = [row.span, [...row.hold, ...row.wait]].flatMap(packLanes);
    row.top = height;
    row.height = Math.max(row.lanes.length, 1) * LANE_HEIGHT + 2 * ROW_PADDING;
    row.lanes.forEach((lane, i) => {
      for (const interval of lane) interval.top = row.top + ROW_PADDING + i * LANE_HEIGHT;
    });
    height += row.height;
  }
  return { rows, height };
}

// The hold that a wait was behind, if the probes saw it and the page kept it.
function holdBehind(wait, rows) {
  const overlap = (hold) => Math.min(hold.end, wait.end) - Math.max(hold.start, wait.start);
  const holds = rows
    .get(wait.holder)
    ?.hold.filter((hold) => hold.lock === wait.lock && overlap(hold) > 0);
  return holds?.sort((a, b) => overlap(b) - overlap(a))[0];
}

function threadName(thread) {
  const recording = report.recordings.length > 1 ? `#${thread.recording + 1} ` : "";
  return `${recording}${thread.name}`;
}

function describeInterval(interval) {
  const verb = { wait: "waited for", hold: "held", span: "ran" }[interval.type];
  const remark = interval.remark ? ` (${interval.remark})` : "";
  const time = `for ${duration(interval.end - interval.start)}${remark}`;
  return [threadName(interval.thread), verb, cut(interval.name, 60), time];
}

function intervalDetail(interval) {
  const [thread, verb, name, time] = describeInterval(interval);
  const { holder, holderStack, holderSite } = interval;
  const where = holderSite === "release" ? ", which unlocked it at" : ", which locked it at";
  return html(
    "div.columns",
    html(
      "div",
      threadView(thread, interval.thread.tid),
      ` ${verb} `,
      html("code.lock", name),
      ` ${time}`,
      stackView(interval.stack),
    ),
    interval.type === "wait" &&
      (holder
        ? html(
            "div",
            "mostly behind ",
            threadView(threadName(holder), holder.tid),
            holderStack && [where, stackView(holderStack)],
          )
        : html("div.faint", noHolder(holderSite))),
  );
}

function timelineNote() {
  const cuts = Object.entries(report.timeline).flatMap(([type, { kept, total }]) => {
    if (!kept || kept.length === total) return [];
    const shortest = kept.length ? ` (${duration(kept.at(-1)[2])} and up)` : "";
    return [`${count(kept.length)} of ${counted(total, type)}${shortest}`];
  });
  return [
    cuts.length && `Only the longest are drawn: ${cuts.join(", ")}. --from and --to give the rest.`,
    report.probed_fraction < 1 && "Holds and spans are seen only while the probes are on.",
    "Drag to pan; Ctrl and the wheel, or a double click, zoom. Arrows lead from holder to waiter.",
  ]
    .filter(Boolean)
    .join(" ");
}
