// The page: a table of runs, charts of those that pass the filter, and the details of the chosen one.
// The filter and the colours stand in the address, so a view can be shared.

const { title, rank_by: rankBy, runs } = JSON.parse(document.getElementById("data").textContent);
const unique = (values) => [...new Set(values)];
const settingOf = (run, key) => run.settings[key] ?? "";
const varied = unique(runs.flatMap((run) => Object.keys(run.settings)))
  .filter((key) => unique(runs.map((run) => settingOf(run, key))).length > 1);
const metrics = unique(runs.flatMap((run) => run.metrics));
const results = unique(runs.flatMap((run) => Object.keys(run.outcome)));
const natural = new Intl.Collator("en", { numeric: true }).compare;
for (const run of runs) run.label = [run.name, ...varied.map((key) => `${key}=${settingOf(run, key)}`)].join("\n");

const address = new URLSearchParams(location.hash.slice(1));
const view = {
  filter: address.get("filter") ?? "",
  colourBy: address.get("colour") ?? (runs.length > PALETTE.length ? varied[0] ?? "" : ""),
  sortBy: null,
  descending: false,
  chosen: runs[0],
};

const settingColumns = varied.map((key) => ({ title: key.replaceAll(".", ".\u200b"), value: (run) => settingOf(run, key) }));
const resultColumns = results.map((field) => ({ title: titleOf(field), field, value: (run) => run.outcome[field] }));
const columns = [
  { title: "run", value: (run) => run.name },
  ...(runs.some((run) => run.status && run.status !== "finished") ? [{ title: "status", value: (run) => run.status }] : []),
  { title: "result of", value: (run) => (run.step ? `${run.checkpoint ? `${run.checkpoint}, ` : ""}step ${run.step}` : "") },
  // Many settings would push the results out of sight.
  ...(varied.length > 6 ? [...resultColumns, ...settingColumns] : [...settingColumns, ...resultColumns]),
];

function compare(a, b) {
  const [x, y] = [a, b].map(view.sortBy.value);
  const isMissing = (value) => value === "" || value === null || value === undefined;
  if (isMissing(x) || isMissing(y)) return isMissing(x) - isMissing(y);
  return (isNaN(x - y) ? natural(x, y) : x - y) * (view.descending ? -1 : 1);
}

function change(changes) {
  Object.assign(view, changes);
  location.replace("#" + new URLSearchParams({ filter: view.filter, colour: view.colourBy }));
  const scrolled = document.querySelector(".runs").scrollTop;
  draw();
  document.querySelector(".runs").scrollTop = scrolled;
}

function highlight(wanted) {
  for (const run of runs) for (const mark of run.marks) mark.classList.toggle("faint", wanted !== null && run !== wanted);
}

function table(shown, toneOf) {
  const heading = (column) =>
    html("th", {
      class: column.field ? "number" : "",
      onclick: () => change({ sortBy: column, descending: view.sortBy === column && !view.descending }),
    }, column.title, view.sortBy === column && (view.descending ? " ▼" : " ▲"));
  const cell = (run, { field, value }, index) =>
    field ? html("td", { class: "number" }, format(field, value(run)))
          : html("td", { title: value(run) }, index === 0 && chip(toneOf(run)), value(run));
  const row = (run) =>
    html("tr", {
      class: runs.length > 1 && run === view.chosen ? "chosen" : "",
      onclick: () => change({ chosen: run }),
      onmouseenter: () => highlight(run),
      onmouseleave: () => highlight(null),
    }, columns.map((column, index) => cell(run, column, index)));
  return html("div", { class: "card runs" },
    html("table", {}, html("thead", {}, html("tr", {}, columns.map(heading))),
      html("tbody", {}, (view.sortBy ? [...shown].sort(compare) : shown).map(row))));
}

/** With five classes or fewer, the right one is always among the top five. */
const isInformative = (metric) => metric !== "top5_accuracy" || runs.some((run) => run.review?.classes?.length > 5);

function charts(shown, toneOf) {
  const choose = (run) => change({ chosen: run });
  const training = (run) => (run.steps.step?.length > (run.epochs.step?.length ?? 0) ? run.steps : run.epochs);
  const line = (run, curve, x, y, isTraining) => ({ run, tone: toneOf(run), xs: curve[x], ys: curve[y], isTraining,
    shipped: curve === run.evaluations ? curve[x]?.[curve.step.indexOf(run.step)] : undefined });
  const learning = (y, x) =>
    chart(x, y, shown.flatMap((run) => [line(run, run.evaluations, x, y, false), line(run, training(run), x, y, true)]), choose);
  const cost = (y) => chart("step", y, shown.map((run) => line(run, training(run), "step", y, false)), choose);
  const tradeOff = (x) =>
    shown.length > 2 && x !== rankBy &&
    chart(x, rankBy, shown.map((run) => ({ run, tone: toneOf(run), xs: [run.outcome[x]], ys: [run.outcome[rankBy]] })), choose);
  const main = unique([metrics[0], rankBy, metrics[1]]).filter((metric) => metrics.includes(metric)).slice(0, 2);
  return html("div", { class: "grid" },
    main.map((metric) => learning(metric, "step")), cost("samples_per_second"),
    main.map((metric) => learning(metric, "elapsed")), cost("peak_memory_bytes"),
    ["peak_memory_bytes", "seconds"].map(tradeOff), cost("lr"),
    metrics.filter((metric) => !main.includes(metric) && isInformative(metric)).map((metric) => learning(metric, "step")));
}

function details(run) {
  const parts = Object.entries(run.times);
  const total = parts.reduce((sum, [, seconds]) => sum + seconds, 0);
  return [
    html("h2", {}, runs.length > 1 ? `Details of ${run.name}` : "Details"),
    run.error && html("p", {}, `${run.status}: ${run.error}`),
    total > 0 && html("div", { class: "card", style: "margin-bottom: 12px" },
      html("h3", {}, "where the training time went"),
      html("div", { class: "split" }, parts.map(([, seconds], i) => html("div", { style: `flex: ${seconds / total}; background: ${colour(i)}` }))),
      html("div", { class: "legend" }, parts.map(([part, seconds], i) =>
        html("span", {}, chip(colour(i)), `${part} ${Math.round((100 * seconds) / total)}%`)))),
    run.review ? reviewCards(run.review)
      : runs.some((other) => other.review) && html("p", {}, "Samples are shown for the best runs. The others have them on their own pages."),
    html("details", {}, html("summary", {}, "settings"),
      html("table", { class: "settings" }, Object.entries(run.settings).map(([key, value]) =>
        html("tr", {}, html("td", { class: "dim" }, key), html("td", {}, value))))),
  ];
}

const content = html("main");

function draw() {
  const words = view.filter.split(/\s+/).filter(Boolean);
  const shown = runs.filter((run) => words.every((word) => `${run.label}\n${run.status}`.includes(word)));
  const values = unique(runs.map((run) => settingOf(run, view.colourBy))).sort(natural);
  const toneOf = (run) => colour(view.colourBy ? values.indexOf(settingOf(run, view.colourBy)) : runs.indexOf(run));
  for (const run of runs) run.marks = [];
  content.replaceChildren();
  fill(content, {}, [
    table(shown, toneOf),
    html("div", { class: "legend" },
      view.colourBy && html("b", {}, view.colourBy),
      view.colourBy ? values.map((value, i) => html("span", {}, chip(colour(i)), value || "unset")) : [],
      html("span", { class: "dim" }, "Where a chart has both, thin lines are training and thick ones evaluation. A ring marks the checkpoint that eval, predict and export use.")),
    charts(shown, toneOf),
    view.chosen ? details(view.chosen) : [],
  ]);
}

document.title = title;
fill(document.body, {}, [
  html("h1", {}, title),
  runs.length > 1
    ? html("p", {}, `${runs.length} runs, best ${titleOf(rankBy)} first. `,
        html("label", {}, "Filter", html("input", {
          value: view.filter,
          placeholder: varied.length ? `such as ${varied[0]}=${settingOf(runs[0], varied[0])}` : "",
          oninput: (event) => change({ filter: event.target.value }),
        })),
        html("label", {}, "Colour by", html("select", { onchange: (event) => change({ colourBy: event.target.value }) },
          ["", ...varied].map((key) => html("option", key === view.colourBy ? { value: key, selected: "" } : { value: key }, key || "run")))))
    : html("p", {}, runs[0]?.checkpoint
        ? "The results of the best checkpoint, which eval, predict and export use, and what all of training took."
        : "The last evaluation, and what training took."),
  content,
]);
draw();
