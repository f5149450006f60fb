// The page's state is a view, a kernel and a search, and the address holds all three.

const views = { graph: graphView(), memory: memoryView(), roofline: rooflineView() };
const state = { view: "graph", kernel: 0, find: "" };
const search = document.getElementById("search");
let matches = [];

function showHeading() {
  const name = report.model || "model";
  const sizes = Object.entries(report.sizes).map(([size, value]) => `${size} = ${value}`);
  document.title = `${name} · plait`;
  document.getElementById("heading").append(
    html("h1", {}, name),
    html("p", { class: "faint" }, `plait ${report.compiler} for ${report.target}`,
         report.threads && `, ${countText(report.threads, "thread")}`,
         sizes.length > 0 && ` · figures at ${sizes.join(", ")}`));
  document.getElementById("totals").append(...figures([
    ["nodes", nodes.length],
    ["kernels", kernels.length],
    ["operations", metricText(sum(kernels.map((kernel) => kernel.operations)), "op")],
    ["weights", memory.weights_bytes && bytesText(memory.weights_bytes)],
    ["arena", arenaBytes && bytesText(arenaBytes)],
    ["time in kernels", profile && secondsText(totalSeconds)],
  ]));
}

const searchTexts = kernels.map((kernel) => [
  kernel.name, kernel.kind, ...kernel.stages.map((stage) => stage.name),
  ...kernel.nodes.flatMap((node) => [nodes[node].name, nodes[node].op]),
].join("\n").toLowerCase());

function find(text) {
  const wanted = text.trim().toLowerCase();
  matches = wanted ? [...kernels.keys()].filter((number) => searchTexts[number].includes(wanted)) : [];
  const isNode = nodes.some((node) => node.name.toLowerCase().includes(wanted));
  document.getElementById("found").textContent =
    !wanted ? "" : matches.length > 0 ? countText(matches.length, "kernel")
            : isNode ? "in no kernel: folded or unused" : "not found";
}

function update(change) {
  Object.assign(state, change);
  find(state.find);
  history.replaceState(null, "", `#${new URLSearchParams(state)}`);
  for (const [name, { element, tab }] of Object.entries(views)) {
    element.hidden = name !== state.view;
    tab.setAttribute("aria-selected", name === state.view);
  }
  const matching = new Set(matches);
  for (const element of document.querySelectorAll("#views [data-kernel]")) {
    const number = Number(element.dataset.kernel);
    element.classList.toggle("chosen", number === state.kernel);
    element.classList.toggle("match", matching.has(number));
  }
  if (kernels.length === 0) return;
  views[state.view].select?.(state.kernel);
  if ("kernel" in change) {
    const details = document.getElementById("details");
    details.replaceChildren(kernelDetails(state.kernel));
    details.scrollTop = 0;
  }
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const kernel = Number(asked.get("kernel"));
  search.value = asked.get("find") ?? "";
  update({ view: Object.hasOwn(views, asked.get("view")) ? asked.get("view") : "graph",
           kernel: kernel in kernels ? kernel : 0, find: search.value });
}

function goToMatch(first) {
  find(search.value);
  const kernel = matches.find((number) => number >= first) ?? matches[0] ?? state.kernel;
  update({ find: search.value, kernel });
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    if (state.kernel + step in kernels) update({ kernel: state.kernel + step });
  } else if (event.key === "Enter" && event.target === search) {
    goToMatch(state.kernel + 1);
  } else if (event.key === "/" && event.target !== search) {
    search.focus();
  } else {
    return;
  }
  event.preventDefault();
}

function onClick(event) {
  const chosen = event.target.closest("[data-kernel]");
  if (!chosen) return;
  event.preventDefault();
  update({ kernel: Number(chosen.dataset.kernel) });
}

showHeading();
for (const [name, view] of Object.entries(views)) {
  view.tab = html("button", { role: "tab" }, name[0].toUpperCase() + name.slice(1));
  view.tab.addEventListener("click", () => update({ view: name }));
  view.element.id = name;
  document.getElementById("tabs").append(view.tab);
  document.getElementById("views").append(view.element);
}
search.addEventListener("input", () => goToMatch(state.kernel));
document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
window.addEventListener("hashchange", followAddress);
followAddress();
