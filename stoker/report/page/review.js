// A classifier's confusion matrix and its worst mistakes, and the texts that a model generated.

const MOST_CLASSES = 20;

function confusionMatrix({ classes, confusion }) {
  const counts = new Map(confusion.map(([label, guess, count]) => [`${label},${guess}`, count]));
  const totals = classes.map(() => 0), errors = classes.map(() => 0);
  for (const [label, guess, count] of confusion) {
    totals[label] += count;
    if (label !== guess) for (const side of [label, guess]) errors[side] += count;
  }
  const shown = [...classes.keys()].sort((a, b) => errors[b] - errors[a]).slice(0, MOST_CLASSES).sort((a, b) => a - b);
  const cell = (label, guess) => {
    const count = counts.get(`${label},${guess}`);
    if (!count) return html("td", { class: "dim" }, "·");
    const strength = 0.06 + 0.6 * Math.sqrt(count / totals[label]);
    return html("td", {
      style: `background: rgb(${label === guess ? "59 130 214" : "226 84 60"} / ${strength})`,
      title: `${count} of ${totals[label]} ${classes[label]} taken for ${classes[guess]}`,
    }, String(count));
  };
  return html("div", { class: "card" },
    html("h3", {}, "confusion matrix"),
    html("p", {}, "Rows are labels, and columns guesses.",
      classes.length > shown.length && ` These are the ${shown.length} most confused of ${classes.length} classes.`),
    html("table", { class: "confusion" },
      html("thead", {}, html("tr", {}, html("th"), shown.map((guess) => html("th", {}, html("span", {}, classes[guess]))))),
      html("tbody", {}, shown.map((label) => html("tr", {}, html("th", {}, classes[label]), shown.map((guess) => cell(label, guess)))))));
}

/** `planes` is base64, with a plane of bytes for each of one or three channels. */
function picture({ height, width, planes }) {
  const bytes = atob(planes), pixels = height * width, image = new ImageData(width, height);
  image.data.fill(255);
  for (let i = 0; i < pixels; i++) {
    for (let c = 0; c < 3; c++) image.data[4 * i + c] = bytes.charCodeAt((c * pixels + i) % bytes.length);
  }
  const canvas = html("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function worstMistakes({ classes, mistakes }) {
  const figure = ({ sample, label, guess, probability, preview }) =>
    html("figure", { title: `sample ${sample}`, class: preview?.planes ? "" : "text" },
      preview?.planes ? picture(preview) : preview?.text ?? `sample ${sample}`,
      html("figcaption", {}, html("b", {}, classes[label]),
        html("div", { class: "dim" }, `→ ${classes[guess]} ${Math.floor(100 * probability)}%`)));
  return html("div", { class: "card" },
    html("h3", {}, "worst mistakes"),
    html("p", {}, mistakes.length ? "The label, and the wrong guess that the model was surest of." : "There are none."),
    html("div", { class: "mistakes" }, mistakes.map(figure)));
}

function generatedExamples({ examples }) {
  const translates = examples.some((example) => "translation" in example);
  const columns = translates ? ["source", "translation", "reference"] : ["prompt", "answer", "reference"];
  return html("div", { class: "card" },
    html("h3", {}, translates ? "sample translations" : "sample answers"),
    html("table", { class: "examples" },
      html("thead", {}, html("tr", {}, columns.map((column) => html("th", {}, column)))),
      html("tbody", {}, examples.map((example) => html("tr", {}, columns.map((column) => html("td", { dir: "auto" }, example[column])))))));
}
