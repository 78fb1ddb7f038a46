// Draws the timeline and moves about in it. Only the rows in sight are drawn.

const GUTTER = 170; // for the threads' names
const AXIS_HEIGHT = 24;
const MAX_HEIGHT = 520;
const MAX_ARROWS = 150;

// Sizes a canvas for the screen's pixels, and clears it.
function prepareCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const style = getComputedStyle(canvas);
  const colours = {};
  for (const name of [
    "wait",
    "hold",
    "span",
    "aside",
    "text",
    "faint",
    "line",
    "link",
    "on-colour",
  ])
    colours[name] = style.getPropertyValue(`--${name}`);
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.getPropertyValue("--mono")}`;
  pen.textBaseline = "middle";
  return { pen, colours, width, height, letter: pen.measureText("m").width };
}

function drawArrow(pen, fromX, fromY, toX, toY) {
  const angle = Math.atan2(toY - fromY, toX - fromX);
  pen.beginPath();
  pen.moveTo(fromX, fromY);
  pen.lineTo(toX, toY);
  pen.stroke();
  pen.beginPath();
  pen.arc(fromX, fromY, 2, 0, 2 * Math.PI);
  pen.moveTo(toX, toY);
  for (const side of [-0.45, 0.45])
    pen.lineTo(toX - 7 * Math.cos(angle + side), toY - 7 * Math.sin(angle + side));
  pen.fill();
}

class Timeline {
  constructor() {
    this.all = ["wait", "hold", "span"].flatMap(decodeIntervals);
    this.length = this.all.reduce(
      (last, { end }) => Math.max(last, end),
      report.timeline.end_ns || 1,
    );
    this.canvas = byId("threads");
    this.scroller = byId("thread-scroller");
    this.listenToPointer();
    this.listenToControls();
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(byId("timeline-card"));
    document.addEventListener("themechange", () => this.draw());
    narrowing.listeners.push(() => this.rebuild());
    this.rebuild();
  }

  rebuild() {
    const shown = this.all.filter(
      ({ lock }) => !narrowing.lock || !lock || lock === narrowing.lock,
    );
    const { rows, height } = layOutRows(shown);
    this.rows = rows;
    this.waits = shown.filter(({ type, remark }) => type === "wait" && !remark); // longest first
    byId("thread-space").style.height = `${height}px`;
    this.canvas.style.height = `${Math.min(height, MAX_HEIGHT)}px`;
    this.select(null);
    if (this.waits.length) this.stepThroughWaits(1);
    else this.show(0, this.length);
  }

  show(start, span) {
    this.span = clamp(span, Math.min(1000, this.length), this.length);
    this.start = clamp(start, 0, this.length - this.span);
    this.draw();
  }

  zoom(factor, about = this.start + this.span / 2) {
    const span = clamp(this.span * factor, Math.min(1000, this.length), this.length);
    this.show(about - ((about - this.start) * span) / this.span, span);
  }

  showInterval({ start, end, top }) {
    const margin = 2 * (end - start);
    if (top < this.scroller.scrollTop || top > this.scroller.scrollTop + MAX_HEIGHT - LANE_HEIGHT)
      this.scroller.scrollTop = top - MAX_HEIGHT / 2;
    this.show(start - margin, end - start + 2 * margin);
  }

  select(interval) {
    this.selected = interval;
    setChildren(byId("interval-detail"), interval && intervalDetail(interval));
  }

  stepThroughWaits(step) {
    const wait =
      this.waits[clamp(this.waits.indexOf(this.selected) + step, 0, this.waits.length - 1)];
    if (!wait) return;
    this.select(wait);
    this.showInterval(wait);
  }

  listenToControls() {
    const controls = [
      ["longer-wait", ["p"], () => this.stepThroughWaits(-1)],
      ["shorter-wait", ["n"], () => this.stepThroughWaits(1)],
      ["zoom-in", ["+", "=", "w"], () => this.zoom(1 / 2)],
      ["zoom-out", ["-", "s"], () => this.zoom(2)],
      ["zoom-all", ["0"], () => this.show(0, this.length)],
      [null, ["ArrowLeft", "a"], () => this.show(this.start - this.span / 5, this.span)],
      [null, ["ArrowRight", "d"], () => this.show(this.start + this.span / 5, this.span)],
    ];
    const keys = controls.flatMap(([, names, action]) => names.map((name) => [name, action]));
    byId("timeline").addEventListener("keydown", onKeys(Object.fromEntries(keys)));
    for (const [id, , action] of controls) if (id) byId(id).addEventListener("click", action);
  }

  listenToPointer() {
    let drag = null;
    fill(
      this.canvas,
      {
        onpointerdown: (event) => {
          drag = { x: event.clientX, start: this.start, moved: false };
          this.canvas.setPointerCapture(event.pointerId);
        },
        onpointermove: (event) => {
          const interval = !drag && this.intervalAt(event);
          showTooltip(
            interval && describeInterval(interval).join(" "),
            event.clientX,
            event.clientY,
          );
          if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > 3))
            this.show(drag.start - (event.clientX - drag.x) / this.scale, this.span);
        },
        onpointerup: (event) => {
          if (drag && !drag.moved) this.select(this.intervalAt(event));
          this.draw();
        },
        onlostpointercapture: () => (drag = null),
        onpointerleave: () => showTooltip(null),
        ondblclick: (event) => this.zoom(1 / 4, this.timeAt(event.offsetX)),
        onwheel: (event) => {
          if (event.ctrlKey || event.metaKey)
            this.zoom(1.004 ** event.deltaY, this.timeAt(event.offsetX));
          else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
            this.show(this.start + event.deltaX / this.scale, this.span);
          else return;
          event.preventDefault();
        },
      },
      [],
    );

    const centre = ({ buttons, offsetX, target }) => {
      const time = ((offsetX - GUTTER) / (target.clientWidth - GUTTER)) * this.length;
      if (buttons) this.show(time - this.span / 2, this.span);
    };
    fill(byId("overview"), { onpointerdown: centre, onpointermove: centre }, []);
  }

  timeAt(x) {
    return this.start + (x - GUTTER) / this.scale;
  }

  xOf(time) {
    return GUTTER + (time - this.start) * this.scale;
  }

  intervalAt({ offsetX, offsetY }) {
    const y = offsetY + this.scroller.scrollTop;
    const row = [...this.rows.values()].find(({ top, height }) => y >= top && y < top + height);
    const lane =
      offsetX >= GUTTER && row?.lanes[Math.floor((y - row.top - ROW_PADDING) / LANE_HEIGHT)];
    const near =
      (slack) =>
      ({ start, end }) =>
        start <= this.timeAt(offsetX + slack) && end >= this.timeAt(offsetX - slack);
    return lane ? (lane.findLast(near(0)) ?? lane.find(near(3))) : null;
  }

  draw() {
    this.scale = Math.max(this.canvas.clientWidth - GUTTER, 1) / this.span;
    this.drawOverview(prepareCanvas(byId("overview")));
    this.drawThreads(prepareCanvas(this.canvas));
  }

  // How much waiting there was over the whole trace, the part in view, and the axis of that part.
  drawOverview({ pen, colours, width, height }) {
    const { waiting, bin_ns: binNs } = report.timeline;
    const scale = (width - GUTTER) / this.length;
    const floor = height - AXIS_HEIGHT;
    const most = Math.max(...waiting);
    pen.fillStyle = colours.wait;
    waiting.forEach((ns, i) => {
      const bar = most && ((floor - 8) * ns) / most;
      pen.fillRect(GUTTER + i * binNs * scale, floor - bar, binNs * scale + 0.3, bar);
    });
    pen.fillStyle = pen.strokeStyle = colours.link;
    const view = [GUTTER + this.start * scale, 4.5, Math.max(this.span * scale - 1, 2), floor - 4];
    pen.strokeRect(...view);
    pen.globalAlpha = 0.15;
    pen.fillRect(...view);
    pen.globalAlpha = 1;

    pen.fillStyle = colours.faint;
    pen.fillText("threads waiting", 16, 22);
    pen.fillText(`peak ${(most / binNs).toFixed(1)}`, 16, 37);
    pen.fillText(`${duration(this.span)} in view`, 16, floor + 13);
    const power = 10 ** Math.floor(Math.log10(130 / this.scale || 1));
    const step = [1, 2, 5, 10].map((n) => n * power).find((ns) => ns * this.scale >= 110);
    const decimals = clamp(9 - Math.floor(Math.log10(step)), 0, 9);
    for (
      let time = Math.ceil(this.start / step) * step;
      time < this.start + this.span;
      time += step
    ) {
      pen.fillRect(this.xOf(time), floor + 8, 1, AXIS_HEIGHT);
      pen.fillText(`${(time / 1e9).toFixed(decimals)} s`, this.xOf(time) + 5, floor + 13);
    }
  }

  // Intervals that fall on a pixel already drawn are skipped. Gives the waits wide enough to link.
  drawLane({ pen, colours, width, letter }, lane) {
    const linked = [];
    let drawn = -Infinity;
    for (const interval of lane) {
      const left = Math.max(this.xOf(interval.start), GUTTER);
      const right = Math.min(this.xOf(interval.end), width);
      if (right < left || (right < drawn && right - left < 1)) continue;
      const size = right - left;
      drawn = Math.max(left + 1, right);
      pen.fillStyle =
        colours[interval.type === "wait" && interval.remark ? "aside" : interval.type];
      pen.fillRect(left, interval.top, Math.max(size > 4 ? size - 1 : size, 1), LANE_HEIGHT - 1);
      if (size > 6 && interval.holder) linked.push(interval);
      if (size < 6 * letter) continue;
      pen.fillStyle = colours["on-colour"];
      pen.fillText(
        cut(interval.name, Math.floor(size / letter) - 1),
        left + 4,
        interval.top + LANE_HEIGHT / 2,
      );
    }
    return linked;
  }

  drawLink(pen, wait) {
    const row = this.rows.get(wait.holder);
    if (wait.hold === undefined) wait.hold = holdBehind(wait, this.rows) ?? null;
    const fromY = wait.hold ? wait.hold.top + LANE_HEIGHT / 2 : row.top + row.height / 2;
    drawArrow(
      pen,
      this.xOf(wait.holderUntil),
      fromY,
      this.xOf(wait.end),
      wait.top + LANE_HEIGHT / 2,
    );
  }

  drawThreads(surface) {
    const { pen, colours, width, height, letter } = surface;
    const { scrollTop } = this.scroller;
    const linked = [];
    pen.translate(0, -scrollTop);
    for (const row of this.rows.values()) {
      if (row.top + row.height < scrollTop || row.top > scrollTop + height) continue;
      const tid = String(row.thread.tid);
      const room = Math.floor((GUTTER - 24) / letter) - tid.length - 1;
      const y = row.top + ROW_PADDING + LANE_HEIGHT / 2;
      pen.fillStyle = colours.line;
      pen.fillRect(0, row.top, width, 1);
      pen.fillStyle = colours.text;
      pen.fillText(cut(threadName(row.thread), room), 16, y);
      pen.fillStyle = colours.faint;
      pen.fillText(tid, GUTTER - 8 - tid.length * letter, y);
      for (const lane of row.lanes) linked.push(...this.drawLane(surface, lane));
    }

    pen.beginPath();
    pen.rect(GUTTER, scrollTop, width, height);
    pen.clip();
    pen.fillStyle = pen.strokeStyle = colours.text;
    pen.globalAlpha = 0.35;
    if (linked.length <= MAX_ARROWS) for (const wait of linked) this.drawLink(pen, wait);
    pen.globalAlpha = 1;
    pen.lineWidth = 1.6;
    if (this.selected?.holder) this.drawLink(pen, this.selected);
    for (const { start, end, top } of [this.selected, this.selected?.hold].filter(Boolean)) {
      const [left, right] = [start, end].map((time) => clamp(this.xOf(time), 0, width + 9));
      pen.strokeRect(left, top, right - left, LANE_HEIGHT - 1);
    }
  }
}

function showTimeline() {
  if (["wait", "hold", "span"].some((type) => report.timeline[type].kept.length)) {
    byId("timeline-note").textContent = timelineNote();
    new Timeline();
  } else {
    setChildren(byId("timeline-card"), html("div.empty", "No wait, hold or span was timed."));
  }
}
