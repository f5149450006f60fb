// The kernels as a graph, a row for each in launch order. What a row makes runs down a lane of its
// own to its last reader, so the drawing is as wide as what is live, however long the program is.

const ROW_HEIGHT = 38;
const WIDEST_LANES = 220;

/** The model's inputs, the kernels and its outputs, each with the rows that it reads. */
function graphRows() {
  const first = report.inputs.length;
  const rows = [
    ...report.inputs.map((tensor) => ({ tensor, role: "input", sources: new Set() })),
    ...kernels.map((kernel, number) => ({ kernel, number, sources: new Set(kernel.inputs) })),
    ...report.outputs.map((tensor) => (
      { tensor, role: "output", sources: new Set(tensor.kernels.map((number) => first + number)) })),
  ];
  for (const edge of edges) rows[first + edge.to].sources.add(first + edge.from);
  rows.forEach((row, at) => {
    row.lastRead = at;
    for (const source of row.sources) rows[source].lastRead = at;
  });
  return rows;
}

/** A row takes over the lane of something that it is the last to read, or else the first free. */
function assignLanes(rows) {
  const busyUntil = [];
  rows.forEach((row, at) => {
    const ending = [...row.sources].filter((source) => rows[source].lastRead === at);
    const free = busyUntil.findIndex((until) => until < at);
    row.lane = ending.length > 0 ? least(ending.map((source) => rows[source].lane))
             : free >= 0 ? free : busyUntil.length;
    busyUntil[row.lane] = row.lastRead;
  });
  return busyUntil.length;
}

/** The first and the last, without the folders that they share repeated. */
function rangeOf(names) {
  if (names.length < 2) return names[0];
  const [first, last] = [names[0].split("/"), names.at(-1).split("/")];
  const shared = last.findIndex((part, at) => part !== first[at]);
  return `${names[0]} … ${last.slice(shared).join("/")}`;
}

function rowElement(row, costOf, highestCost) {
  const lines = (title, note) =>
    html("span", { class: "two" }, html("span", {}, html("b", {}, title)),
         html("span", { class: "faint" }, note));
  if (!row.kernel) {
    return html("div", { class: "row terminal" }, html("span"), lines(row.tensor.name, row.role),
                html("code", { class: "faint" }, row.tensor.type));
  }
  const { kernel, number } = row;
  const names = majorNodes(kernel).map((node) => node.name);
  const cost = costOf(kernel);
  return html(
    "div", { class: `row ${kernel.kind}`, "data-kernel": number },
    html("span", { class: "number faint" }, number),
    lines(titleOf(kernel), rangeOf(names)),
    html("code", { class: "faint" }, kernel.stages.at(-1).type),
    html("span", { class: "bar number" }, profile ? secondsText(cost) : metricText(cost, "op"),
         html("i", { style: `width: ${(100 * cost) / (highestCost || 1)}%` })));
}

function graphView() {
  const rows = graphRows();
  const lanes = assignLanes(rows);
  const spacing = Math.min(18, WIDEST_LANES / lanes);
  const x = (row) => 24 + row.lane * spacing;
  const y = (at) => (at + 0.5) * ROW_HEIGHT;
  const width = 24 + lanes * spacing;

  const wires = rows.flatMap((row, at) => [...row.sources].map((source) => {
    const from = rows[source];
    const bend = y(at) - 0.7 * ROW_HEIGHT;
    const d = `M${x(from)},${y(source)} V${bend} Q${x(from)},${y(at)} ${x(row)},${y(at)}`;
    return { ends: [from.number, row.number], path: svg("path", { d }) };
  }));
  const wireLayer = svg("g", {}, wires.map((wire) => wire.path));
  const dots = rows.map((row, at) => svg(
    "circle", { cx: x(row), cy: y(at), r: row.kernel ? 6.5 : 4, class: row.kernel?.kind ?? "terminal" }));

  const costOf = (kernel) => (profile ? kernel.seconds : kernel.operations);
  const highestCost = most(kernels.map(costOf));
  const elements = rows.map((row) => rowElement(row, costOf, highestCost));
  const graph = html("div", { class: "graph", style: `--row: ${ROW_HEIGHT}px; --wires: ${width}px` },
                     elements, svg("svg", { width, height: rows.length * ROW_HEIGHT }, wireLayer, dots));
  return {
    element: html("div", {}, legend("In launch order. ↑ and ↓ move the selection."), graph),
    select(number) {
      for (const { ends, path } of wires) {
        if (path.classList.toggle("chosen", ends.includes(number))) wireLayer.append(path);
      }
      elements[report.inputs.length + number].scrollIntoView({ block: "nearest" });
    },
  };
}
