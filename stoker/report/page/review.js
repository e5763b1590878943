// What an evaluation showed: the confusion matrix, each class's figures, the worst mistakes, and generated texts.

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
  const figure = ({ sample, label, guess, probability, expected, guessed, preview }) =>
    html("figure", { class: preview?.planes ? "" : "text" },
      preview?.planes ? picture(preview) : html("div", { dir: "auto" }, preview?.text),
      html("figcaption", {}, html("b", {}, expected ?? classes[label]),
        html("div", {}, `→ ${guessed ?? classes[guess]}`, probability !== undefined && ` ${Math.floor(100 * probability)}%`),
        html("div", { class: "dim place" }, preview?.place ?? `sample ${sample}`)));
  return html("div", { class: "card" },
    html("h3", {}, "worst mistakes"),
    html("p", {}, mistakes.length ? "Each has its label in bold, the model's answer, and its file or row." : "There are none."),
    html("div", { class: "mistakes" }, mistakes.map(figure)));
}

function classFigures({ figures }) {
  const fields = ["samples", "precision", "recall", "f1"];
  const worstFirst = figures.filter((row) => row.samples > 0).sort((a, b) => a.f1 - b.f1);
  const absent = figures.length - worstFirst.length;
  return html("div", { class: "card" },
    html("h3", {}, "each class"),
    html("p", {}, "The class with the lowest F1 comes first.", absent > 0 && ` Classes without a sample here, of which there are ${absent}, are left out.`),
    html("div", { class: "classes" }, html("table", {},
      html("thead", {}, html("tr", {}, html("th", {}, "class"), fields.map((field) => html("th", { class: "number" }, titleOf(field))))),
      html("tbody", {}, worstFirst.map((row) => html("tr", {}, html("td", {}, row.name),
        fields.map((field) => html("td", { class: "number" }, format(field, row[field])))))))));
}

function reviewCards(review) {
  return html("div", { class: "pair" },
    review.confusion && confusionMatrix(review),
    review.figures && classFigures(review),
    review.scatter && scatterPlot(review.scatter),
    review.mistakes && worstMistakes(review),
    review.examples && generatedExamples(review));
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
