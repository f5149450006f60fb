// The report, and what every view needs to show it. Text reaches the page only as text nodes.

const report = JSON.parse(document.getElementById("report").textContent);
const { kernels, edges, nodes, memory, profile } = report;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; ++unit) value /= base;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const metricText = (value, unit) => scaled(value, 1000, ["", "k", "M", "G", "T"].map((p) => p + unit));
const secondsText = (seconds) => scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);
const percentText = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const countText = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const totalSeconds = profile ? sum(kernels.map((kernel) => kernel.seconds)) : 0;

/** Operators that only rename or rearrange, and so say little about a kernel. */
const MINOR = new Set(["Cast", "Constant", "Expand", "Flatten", "Identity", "Reshape", "Shape",
                       "Squeeze", "Transpose", "Unsqueeze"]);

function majorNodes(kernel) {
  const all = kernel.nodes.map((number) => nodes[number]);
  const major = all.filter((node) => !MINOR.has(node.op));
  return major.length > 0 ? major : all;
}

/** "MatMul ×2 · Add" */
function titleOf(kernel) {
  const counts = new Map();
  for (const { op } of majorNodes(kernel)) counts.set(op, (counts.get(op) ?? 0) + 1);
  const parts = [...counts].map(([op, count]) => (count > 1 ? `${op} ×${count}` : op));
  return parts.join(" · ") || kernel.kind;
}

const labelOf = (number) => `#${number}\u00a0${titleOf(kernels[number])}`;

function kernelLink(number, text = labelOf(number)) {
  return html("a", { href: `#kernel=${number}`, "data-kernel": number }, text);
}

/** Labelled values. Those without a value are left out. */
function figures(pairs) {
  return pairs.filter(([, value]) => value).map(
    ([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value)));
}

function legend(caption) {
  const kinds = [...new Set(kernels.map((kernel) => kernel.kind))].sort();
  return html("div", { class: "legend" }, html("span", {}, caption),
              kinds.map((kind) => html("span", { class: `kind ${kind}` }, kind)));
}

/** The first `labels` columns are words and the rest numbers. Each row belongs to a kernel. */
function table(headings, labels, rows) {
  const cells = (tag, values) =>
    values.map((value, column) => html(tag, column < labels ? {} : { class: "number" }, value));
  return html("table", {}, html("tr", {}, cells("th", headings)),
              rows.map(([kernel, ...values]) => html("tr", { "data-kernel": kernel }, cells("td", values))));
}
