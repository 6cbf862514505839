// An SVG chart of a value over time, below lanes of intervals. The pointer or the arrow keys select
// a point.
const TICK_INTERVALS_S = [
  1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800, 2_592_000,
];
const SECONDS_PER_DAY = 86_400;
const MIN_TICK_SPACING_PX = 72;
const LANE_HEIGHT_PX = 15;
const PLOT_HEIGHT_PX = 120;
const AXIS_HEIGHT_PX = 22;
const LEFT_MARGIN_PX = 36;
const RIGHT_MARGIN_PX = 8;
const DEFAULT_WIDTH_PX = 680; // for a chart that is not laid out yet
const POINT_STEPS_BY_KEY = {
  ArrowLeft: -1,
  ArrowRight: 1,
  PageDown: 20,
  PageUp: -20,
  Home: -Infinity,
  End: Infinity,
};

class Timeline {
  // The chart is interactive if there is an `onSelect(row, time)`. Only the pointer passes `time`.
  constructor(root, onSelect) {
    this.root = root;
    this.data = null;
    this.selectedIndex = -1;
    new ResizeObserver(
      () => this.renderedWidthPx !== root.clientWidth && this.renderChart(),
    ).observe(root);
    if (onSelect) this.addListeners(onSelect);
  }

  addListeners(onSelect) {
    const { root } = this;
    Object.assign(root, {
      tabIndex: 0,
      role: "slider",
      ariaLabel: "Timeline: use the arrow keys to select a point",
      ariaValueMin: 0,
    });
    const handlePointer = (event) => {
      if (!this.data || !(event.buttons & 1)) return;
      const time = this.scale.toTime(event.clientX - root.getBoundingClientRect().left);
      onSelect(this.data.points[this.findNearestIndex(time)].row, time);
    };
    root.addEventListener("pointerdown", handlePointer);
    root.addEventListener("pointermove", handlePointer);
    root.addEventListener("keydown", (event) => {
      const step = POINT_STEPS_BY_KEY[event.key];
      if (!step || !this.data) return;
      event.preventDefault();
      const { points } = this.data;
      onSelect(points[clampNumber(this.selectedIndex + step, 0, points.length - 1)].row);
    });
  }

  // `data.points` are { time, value, limit, row }, sorted by time. If empty, the chart is hidden.
  // The other fields are optional:
  // - `timeZone`: without it, `time` is the index of a fix
  // - `lanes`: { label, colour, intervals }, where an interval is [startTime, endTime]
  // - `markers`: { time, endTime, colour }
  // - `startTime`, `endTime`, `valueRange`, `unit`: the axes
  // - `maxGapS`: a longer gap between points breaks the line
  setData(data) {
    this.data = data?.points.length
      ? {
          lanes: [],
          markers: [],
          unit: "km/h",
          maxGapS: Infinity,
          startTime: data.points[0].time,
          endTime: data.points.at(-1).time,
          ...data,
        }
      : null;
    this.root.hidden = !this.data;
    this.selectedIndex = -1;
    this.renderChart();
  }

  findNearestIndex(time) {
    const { points } = this.data;
    const index = findFloorIndex(points, time, (point) => point.time);
    const isNextNearer =
      Math.abs(points[index + 1]?.time - time) < Math.abs(points[index].time - time);
    return isNextNearer ? index + 1 : index;
  }

  // Moves the cursor to `time`, and selects the point of `row` or else the nearest point.
  moveCursor(time, row) {
    if (!this.data || time == null) return;
    const rowIndex = this.data.points.findIndex((point) => point.row === row);
    this.selectedIndex = rowIndex < 0 ? this.findNearestIndex(time) : rowIndex;
    Object.assign(this.root, {
      ariaValueNow: this.selectedIndex,
      ariaValueMax: this.data.points.length - 1,
    });
    this.cursor.setAttribute("transform", `translate(${this.scale.toX(time)})`);
  }

  renderChart() {
    if (!this.data) return;
    const { points } = this.data;
    this.renderedWidthPx = this.root.clientWidth;
    this.scale = createTimelineScale(this.data, this.renderedWidthPx || DEFAULT_WIDTH_PX);
    const { widthPx, bottomPx } = this.scale;
    this.cursor = createSvgElement("line", {
      y2: bottomPx,
      class: "cursor",
      transform: "translate(-9)",
    });
    this.root.replaceChildren(
      createSvgElement(
        "svg",
        { viewBox: `0 0 ${widthPx} ${bottomPx + AXIS_HEIGHT_PX}` },
        this.createTimeAxis(),
        this.createValueAxis(),
        this.createIntervals(),
        createSvgElement("path", {
          d: this.buildPathData("limit", { isStepped: true }),
          class: "limit",
        }),
        createSvgElement("path", { d: this.buildPathData("value"), class: "value" }),
        this.cursor,
      ),
    );
    if (this.selectedIndex >= 0)
      this.moveCursor(points[this.selectedIndex].time, points[this.selectedIndex].row);
  }

  // Ticks are at round local times.
  createTimeAxis() {
    const { startTime, endTime, timeZone } = this.data;
    const { toX, widthPx, plotWidthPx, bottomPx, durationS } = this.scale;
    const intervalS =
      TICK_INTERVALS_S.find(
        (candidateS) => (candidateS / durationS) * plotWidthPx >= MIN_TICK_SPACING_PX,
      ) ?? durationS / 3;
    const utcOffsetS = timeZone ? computeUtcOffsetS(Math.floor(startTime), timeZone) : 0;
    const elements = [];
    for (
      let time = Math.ceil((startTime + utcOffsetS) / intervalS) * intervalS - utcOffsetS;
      time <= endTime;
      time += intervalS
    ) {
      const text = timeZone ? formatTick(time, timeZone, intervalS, durationS) : `fix ${time + 1}`;
      elements.push(
        createSvgElement("line", { x1: toX(time), x2: toX(time), y2: bottomPx }),
        createSvgElement(
          "text",
          { x: Math.min(toX(time), widthPx - 30), y: bottomPx + 16, "text-anchor": "middle" },
          text,
        ),
      );
    }
    return elements;
  }

  createValueAxis() {
    const { toY, widthPx, topPx, minValue, maxValue } = this.scale;
    const decimals = maxValue - minValue < 5 ? 1 : 0;
    const ticks = [minValue, (minValue + maxValue) / 2, maxValue].flatMap((value) => [
      createSvgElement("line", {
        x1: LEFT_MARGIN_PX,
        x2: widthPx - RIGHT_MARGIN_PX,
        y1: toY(value),
        y2: toY(value),
      }),
      createSvgElement(
        "text",
        { x: LEFT_MARGIN_PX - 5, y: toY(value) + 4, "text-anchor": "end" },
        formatNumber(value, decimals),
      ),
    ]);
    return [...ticks, createSvgElement("text", { x: 0, y: topPx - 9 }, this.data.unit)];
  }

  // Returns the elements of the lanes and the markers.
  createIntervals() {
    const { toX, topPx } = this.scale;
    const createBar = (startTime, endTime, attributes) =>
      createSvgElement("rect", {
        x: toX(startTime),
        width: Math.max(toX(endTime ?? startTime) - toX(startTime), 2),
        ...attributes,
      });
    const lanes = this.data.lanes.flatMap(({ label, colour, intervals }, index) => [
      ...intervals.map(([startTime, endTime]) =>
        createBar(startTime, endTime, {
          y: index * LANE_HEIGHT_PX,
          height: LANE_HEIGHT_PX - 3,
          fill: colour,
        }),
      ),
      createSvgElement(
        "text",
        { x: LEFT_MARGIN_PX + 3, y: index * LANE_HEIGHT_PX + 10, class: "lane" },
        label,
      ),
    ]);
    const markers = this.data.markers.map(({ time, endTime, colour }) =>
      createBar(time, endTime, {
        y: topPx,
        height: PLOT_HEIGHT_PX,
        fill: colour,
        opacity: endTime ? 0.3 : 0.9,
      }),
    );
    return [...lanes, ...markers];
  }

  // Returns the SVG path data of the points' `field`. An isolated point is drawn as a dot.
  buildPathData(field, { isStepped = false } = {}) {
    const { points, startTime, endTime, maxGapS } = this.data;
    const { toX, toY } = this.scale;
    const commands = points.map((point, index) => {
      if (point[field] == null || point.time < startTime || point.time > endTime) return "";
      const previous = points[index - 1];
      const x = toX(point.time);
      const y = toY(point[field]);
      const isConnected =
        previous?.[field] != null &&
        previous.time >= startTime &&
        point.time - previous.time <= maxGapS;
      if (!isConnected) return `M${x} ${y}h0.5`;
      return isStepped ? `H${x}V${y}` : `L${x} ${y}`;
    });
    return commands.join("");
  }
}

// Returns the chart's dimensions, and its conversions between data and pixels.
function createTimelineScale({ points, lanes, startTime, endTime, valueRange }, widthPx) {
  const plotWidthPx = widthPx - LEFT_MARGIN_PX - RIGHT_MARGIN_PX;
  const durationS = Math.max(endTime - startTime, 1);
  const peakValue = points.reduce(
    (peak, point) => Math.max(peak, point.value ?? 0, point.limit ?? 0),
    1,
  );
  const [minValue, maxValue] = valueRange ?? [0, 20 * Math.ceil(peakValue / 20)];
  const topPx = lanes.length * LANE_HEIGHT_PX + 22;
  const toX = (time) =>
    +(LEFT_MARGIN_PX + clampNumber((time - startTime) / durationS, 0, 1) * plotWidthPx).toFixed(1);
  const toY = (value) =>
    +(topPx + PLOT_HEIGHT_PX * (1 - (value - minValue) / (maxValue - minValue || 1))).toFixed(1);
  const toTime = (x) => startTime + ((x - LEFT_MARGIN_PX) / plotWidthPx) * durationS;
  return {
    widthPx,
    plotWidthPx,
    topPx,
    bottomPx: toY(minValue),
    durationS,
    minValue,
    maxValue,
    toX,
    toY,
    toTime,
  };
}

function computeUtcOffsetS(timeS, timeZone) {
  return Date.parse(`${formatDateTime(timeS, timeZone).replace(" ", "T")}Z`) / 1000 - timeS;
}

function formatTick(timeS, timeZone, intervalS, durationS) {
  const text = formatDateTime(timeS, timeZone);
  if (intervalS < 60) return text.slice(11); // 14:05:09
  if (durationS < SECONDS_PER_DAY) return text.slice(11, 16); // 14:05
  if (intervalS < SECONDS_PER_DAY) return text.slice(5, 16); // 03-01 14:05
  return text.slice(0, 10); // 2026-03-01
}
