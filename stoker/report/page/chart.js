// Line and scatter charts in SVG.

const WIDTH = 440, HEIGHT = 230, LEFT = 58, RIGHT = 34, TOP = 8, BOTTOM = 22;

/** A linear scale onto [from, to] that covers [low, high], with round ticks. */
function scale(field, low, high, from, to) {
  if (!(high > low)) [low, high] = [low - Math.abs(low) * 0.05, high + (Math.abs(high) * 0.05 || 1)];
  const isTime = field === "elapsed" || field === "seconds";
  const unit = isTime && high >= 7200 ? 3600 : isTime && high >= 1200 ? 60 : 1;
  const rough = Math.max((high - low) / 5 / unit, field === "step" ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / gap + 1e-9), last = Math.max(first + 1, Math.ceil(high / gap - 1e-9));
  const place = (value) => +(from + ((value / gap - first) / (last - first)) * (to - from)).toFixed(1);
  return { place, ticks: Array.from({ length: last - first + 1 }, (_, i) => (first + i) * gap) };
}

/** The range of some values, leaving out a top so far above the rest that it would flatten them. */
function range(values, fromZero) {
  const sorted = Float64Array.from(values).sort();
  const [low, most, high] = [sorted[0], sorted[Math.floor(0.9 * (sorted.length - 1))], sorted.at(-1)];
  if (fromZero) return [0, high];
  return [low, sorted.length > 20 && most > low ? Math.min(high, low + 4 * (most - low)) : high];
}

function axes(xField, x, yField, y) {
  return svg("g", {},
    y.ticks.flatMap((tick) => [
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y.place(tick), y2: y.place(tick) }),
      svg("text", { x: LEFT - 6, y: y.place(tick) + 4, "text-anchor": "end" }, format(yField, tick)),
    ]),
    x.ticks.map((tick) => svg("text", { x: x.place(tick), y: HEIGHT - 5, "text-anchor": "middle" }, format(xField, tick))));
}

/** A regression's predictions against its labels. */
function scatterPlot({ name, labels, guesses }) {
  const points = labels.map((label, i) => [label, guesses[i]]).filter((point) => point.every(Number.isFinite));
  const [low, high] = [Math.min(...points.flat()), Math.max(...points.flat())];
  const x = scale("", low, high, LEFT, WIDTH - RIGHT), y = scale("", low, high, HEIGHT - BOTTOM, TOP);
  return html("div", { class: "card" },
    html("h3", {}, `predicted ${name} by label`),
    html("p", {}, "A perfect model's points would lie on the line."),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" }, axes("", x, "", y),
      svg("path", { d: `M${x.place(low)},${y.place(low)}L${x.place(high)},${y.place(high)}`, stroke: colour(7), class: "train" }),
      points.map(([label, guess]) => svg("circle", { cx: x.place(label), cy: y.place(guess), r: 2, fill: colour(0), opacity: 0.5 }))));
}

/** `series` is a list of {run, tone, xs, ys, isTraining, shipped}. One of a single point is a dot, and the point at x = shipped has a ring. */
function chart(xField, yField, series, choose) {
  const lines = series
    .map((line) => ({ ...line, points: (line.xs ?? []).map((x, i) => [x, line.ys?.[i]]).filter((p) => p.every(Number.isFinite)) }))
    .filter((line) => line.points.length);
  if (!lines.length) return null;
  const all = lines.flatMap((line) => line.points);
  const isCost = /_bytes$|_per_second$|^lr$/.test(yField);
  const x = scale(xField, ...range(all.map((p) => p[0]), true), LEFT, WIDTH - RIGHT);
  const y = scale(yField, ...range(all.map((p) => p[1]), isCost), HEIGHT - BOTTOM, TOP);

  const draw = ({ run, tone, points, isTraining, shipped }) => {
    const placed = points.map(([a, b]) => [x.place(a), Math.max(TOP, y.place(b))]);
    const hasDots = points.length === 1 || (!isTraining && points.length <= 20 && lines.length <= 16);
    const [lastX, lastY] = points.at(-1);
    const group = svg("g", { onclick: () => choose(run) },
      svg("title", {}, `${run.label}\n${isTraining ? "train" : "eval"}: ${format(yField, lastY)} at ${format(xField, lastX)}`),
      svg("path", { d: "M" + placed.join("L"), stroke: tone, class: isTraining ? "train" : "" }),
      hasDots ? placed.map(([cx, cy]) => svg("circle", { cx, cy, r: points.length === 1 ? 4 : 2.5, fill: tone, opacity: 0.8 })) : [],
      placed.filter((_, i) => points[i][0] === shipped).map(([cx, cy]) => svg("circle", { cx, cy, r: 6, fill: "none", stroke: tone, class: "shipped" })));
    run.marks.push(group);
    return group;
  };
  return html("div", { class: "card" },
    html("h3", {}, `${titleOf(yField)} by ${titleOf(xField)}`),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", class: lines.length > 16 ? "crowded" : "" },
      axes(xField, x, yField, y),
      lines.reverse().map(draw)));
}
