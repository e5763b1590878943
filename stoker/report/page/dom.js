// Elements, and numbers as people read them. Strings become text nodes, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const PALETTE = ["#3b82d6", "#e8802b", "#2fa37a", "#d4526e", "#9470d6", "#b59a20", "#2aa9c4", "#8a8f98"];
const colour = (index) => PALETTE[index] ?? `hsl(${(index * 137.5) % 360} 55% 52%)`;
const chip = (tone) => html("span", { class: "chip", style: `background: ${tone}` });

const TITLES = {
  seconds: "training time",
  elapsed: "time",
  samples_per_second: "samples/s",
  peak_memory_bytes: "tensor memory",
  peak_resident_bytes: "resident memory",
  cpu_utilization: "CPU use",
  lr: "learning rate",
  f1: "F1",
  micro_f1: "micro F1",
  macro_f1: "macro F1",
  rmse: "RMSE",
  mae: "MAE",
  mrr: "MRR",
  pearson: "Pearson correlation",
};
const titleOf = (field) => TITLES[field] ?? field.replaceAll("_", " ");

function format(field, value) {
  if (!Number.isFinite(value)) return "–";
  const short = (x, digits = 3) => x.toLocaleString("en", { maximumSignificantDigits: digits });
  if (field.endsWith("_bytes")) return value >= 1e9 ? `${short(value / 1e9)} GB` : `${short(value / 1e6)} MB`;
  if (field.endsWith("_utilization")) return `${Math.round(100 * value)}%`;
  if (/(accuracy|f1|precision|recall|recall_at_1)$/.test(field)) return `${short(100 * value, 4)}%`;
  if (field === "seconds" || field === "elapsed") {
    if (value >= 7200) return `${short(value / 3600)} h`;
    return value >= 600 ? `${short(value / 60)} min` : `${short(value)} s`;
  }
  const size = Math.abs(value);
  if (size > 0 && (size < 1e-3 || size >= 1e9)) return value.toExponential(1);
  return short(value, field === "step" ? 9 : 4);
}
