// All that is known of one kernel.

const TOKENS = new RegExp([
  /(?<comment>\/\/.*|# .*)/,
  /(?<quoted>"(?:[^"\\\n]|\\.)*")/,
  /\b(?<keyword>for|in|if|else|let|var|def|return|const|void|while|do|break|parallel|device)\b/,
  /(?<!\w\.?)(?<literal>\d\w*(?:\.\d\w*)?)/,
].map((part) => part.source).join("|"), "g");

/** Colouring more than this would make opening a listing slow. */
const LONGEST_COLOURED = 200_000;

function coloured(text) {
  if (text.length > LONGEST_COLOURED) return text;
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(end, match.index), html("span", { class: kind }, match[0]));
    end = match.index + match[0].length;
  }
  return [parts, text.slice(end)];
}

/** Its content is made when it is first opened. */
function folded(summary, content, isOpen = false) {
  const card = html("details", { class: "card" }, html("summary", {}, summary));
  const fill = () => card.childElementCount > 1 || card.append(content());
  card.addEventListener("toggle", fill);
  if (isOpen) fill();
  card.open = isOpen;
  return card;
}

function section(heading, parts) {
  return parts.length > 0 && [html("h3", {}, heading), parts];
}

function edgeCard(edge, other) {
  return html(
    "div", { class: "card edge" },
    html("p", {}, other === edge.from ? "↑ reads " : "↓ is read by ", kernelLink(other),
         html("span", { class: "faint" }, ` · ${bytesText(edge.bytes)} `, html("code", {}, edge.type))),
    html("p", {}, `${edge.reason[0].toUpperCase()}${edge.reason.slice(1)}.`));
}

function untiledCard(stage) {
  return html("div", { class: "card" },
              html("p", {}, html("code", {}, stage.name), `: ${stage.why_untiled}.`));
}

function scheduleCards(kernel) {
  const tilings = kernel.tilings.map(({ condition, tiles }) => html(
    "p", {}, "Tiles, outermost first",
    condition !== null && [" if ", html("code", {}, condition)], ": ",
    html("code", {}, tiles.map(
      ({ axis, extent, size }) => `t${axis} < ${extent} ${size === null ? "whole" : `by ${size}`}`).join(", "))));
  const launches = kernel.launches.map(({ function: name, extents: [tasks, threads] }) => html(
    "p", {},
    threads === undefined ? countText(tasks ?? 1, "task")
                          : `${countText(tasks, "group")} of ${countText(threads, "thread")}`,
    " in ", html("code", {}, name)));
  const stages = kernel.stages.map((stage) => folded(
    [html("code", {}, stage.name, " ", html("span", { class: "faint" }, stage.type)),
     html("span", { class: "faint" }, ` · ${stage.is_result ? "result" : "temporary"}`,
          stage.region !== null && [" over ", html("code", {}, stage.region)])],
    () => html("pre", { class: "formula" }, coloured(stage.formula))));
  return [html("div", { class: "card" }, tilings, launches), stages];
}

function codeCards(kernel) {
  const names = new Set(kernel.launches.map((launch) => launch.function));
  for (const name of names) report.functions[name]?.calls.forEach((called) => names.add(called));
  return [...names].filter((name) => name in report.functions).map((name, at) => {
    const { language, text } = report.functions[name];
    const lines = countText(text.trimEnd().split("\n").length, "line");
    return folded([html("code", {}, name), html("span", { class: "faint" }, ` · ${language}, ${lines}`)],
                  () => html("pre", { class: "listing" }, coloured(text)), at === 0);
  });
}

const MOST_LINKS = 6;

function nodeCells(node, number) {
  const others = [...kernels.keys()].filter(
    (other) => other !== number && kernels[other].nodes.includes(node));
  const links = others.slice(0, MOST_LINKS).map((other) => [" ", kernelLink(other, `#${other}`)]);
  return [
    html("span", {}, nodes[node].op),
    html("span", { class: "faint" }, html("code", {}, nodes[node].name),
         others.length > 0 && [" · also in", links], others.length > MOST_LINKS && " …"),
  ];
}

function kernelDetails(number) {
  const kernel = kernels[number];
  const twins = kernels.filter((other) => other.name === kernel.name).length - 1;
  const neighbours = [
    ...edges.filter((edge) => edge.to === number).map((edge) => edgeCard(edge, edge.from)),
    ...edges.filter((edge) => edge.from === number).map((edge) => edgeCard(edge, edge.to)),
  ];
  const fused = kernel.nodes.map((node) => nodeCells(node, number));
  return html(
    "div", {},
    html("h2", {}, labelOf(number)),
    html("p", { class: "faint" }, html("span", { class: `kind ${kernel.kind}` }, kernel.kind),
         kernel.within.map((body) => `, in ${body}`),
         twins > 0 && kernel.name && ` · shares its code with ${countText(twins, "other")}`),
    html("dl", { class: "figures" }, figures([
      ["time", profile && `${secondsText(kernel.seconds)} (${percentText(kernel.seconds / totalSeconds)})`],
      ["rate", kernel.seconds && metricText(kernel.operations / kernel.seconds, "op/s")],
      ["shortcuts not taken", kernel.guarded_terms && percentText(kernel.plain_terms / kernel.guarded_terms)],
      ["operations", metricText(kernel.operations, "op")],
      ["reads and writes", bytesText(kernel.bytes)],
      ["scratch per thread", kernel.scratch_bytes && bytesText(kernel.scratch_bytes)],
      ["shared per group", kernel.shared_bytes && bytesText(kernel.shared_bytes)],
    ])),
    section(`Computes ${countText(fused.length, "node")}`,
            fused.length > 0 ? [html("div", { class: "nodes" }, fused)] : []),
    section("Why its neighbours are not fused with it", neighbours),
    section("Why its products are not tiled",
            kernel.stages.filter((stage) => stage.why_untiled !== null).map(untiledCard)),
    section("Schedule", scheduleCards(kernel)),
    section("Code", codeCards(kernel)));
}
