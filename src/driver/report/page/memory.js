// The memory plan: which buffer holds which slot of the arena, from launch to launch.

const arenaBytes = sum(memory.slots);
const LARGEST_LISTED = 25;

function liveBytes() {
  const live = kernels.map(() => 0);
  for (const { first, last, bytes } of memory.buffers) {
    for (let at = first; at <= last; ++at) live[at] += bytes;
  }
  return live;
}

function memoryPlot(live) {
  const [width, left, liveHeight, gap] = [760, 64, 70, 30];
  const step = (width - left) / kernels.length;
  const x = (kernel) => left + kernel * step;
  const label = (y, text) => svg("text", { x: left - 6, y, "text-anchor": "end" }, text);
  const rule = (y) => svg("line", { class: "grid", x1: left, x2: width, y1: y, y2: y });

  const peak = most(live) || 1;
  const outline = live.map((bytes, at) => `V${12 + liveHeight * (1 - bytes / peak)} H${x(at + 1)}`);
  const parts = [
    svg("path", { class: "live", d: `M${left},${12 + liveHeight} ${outline.join(" ")} V${12 + liveHeight} Z` }),
    label(16, bytesText(peak)), label(12 + liveHeight, "live"),
  ];

  const thinnest = Math.max(2, Math.min(14, 300 / memory.slots.length));
  let bottom = 12 + liveHeight + gap;
  const bands = memory.slots.map((bytes) => {
    const height = Math.max(thinnest, (300 * bytes) / (arenaBytes || 1));
    parts.push(rule(bottom), height >= 12 && label(bottom + height / 2 + 4, bytesText(bytes)));
    bottom += height;
    return { bottom, height, bytes };
  });
  for (const buffer of memory.buffers) {
    const band = bands[buffer.slot];
    const room = band.height - Math.min(5, band.height / 4);
    const height = Math.max(1.5, (room * buffer.bytes) / (band.bytes || 1));
    parts.push(svg(
      "rect",
      { x: x(buffer.first), width: step * (buffer.last - buffer.first + 1), y: band.bottom - height,
        height, class: kernels[buffer.first].kind, "data-kernel": buffer.first },
      svg("title", {}, `${buffer.name}\n${buffer.type}, ${bytesText(buffer.bytes)}\n` +
                       `kernels ${buffer.first} to ${buffer.last}`)));
  }

  const every = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((n) => n * step >= 36) ?? 1000;
  for (let at = 0; at < kernels.length; at += every) {
    parts.push(svg("text", { x: x(at + 0.5), y: bottom + 15, "text-anchor": "middle" }, at));
  }
  const cursor = svg("rect", { class: "cursor", y: 12, width: Math.max(step, 2), height: bottom - 12 });
  return {
    plot: svg("svg", { class: "plot", viewBox: `0 0 ${width} ${bottom + 22}` }, parts, rule(bottom),
              label(bottom + 15, "kernel"), cursor),
    moveTo: (kernel) => cursor.setAttribute("x", x(kernel)),
  };
}

function memoryView() {
  const sheet = (...parts) => html("div", { class: "sheet" }, parts);
  if (memory.buffers.length === 0) {
    return { element: sheet(html("p", {}, "No buffer is planned between these kernels.")) };
  }
  const live = liveBytes();
  const { plot, moveTo } = memoryPlot(live);
  const largest = [...memory.buffers].sort((a, b) => b.bytes - a.bytes).slice(0, LARGEST_LISTED);
  const element = sheet(
    html("dl", { class: "figures" }, figures([
      ["arena", `${bytesText(arenaBytes)} in ${countText(memory.slots.length, "slot")}`],
      ["most live at once", bytesText(most(live))],
      ["without reuse", `${bytesText(sum(memory.buffers.map((buffer) => buffer.bytes)))} in ` +
                        countText(memory.buffers.length, "buffer")],
    ])),
    html("p", {}, "Buffers that are never live together share a slot. Inputs, outputs and weights lie elsewhere."),
    plot, legend("A band is a slot. A box is a buffer, coloured as the kernel that writes it."),
    html("h3", {}, "Largest buffers"),
    table(["tensor", "type", "size", "slot", "kernels"], 2, largest.map((buffer) => [
      buffer.first, html("code", {}, buffer.name), html("code", { class: "faint" }, buffer.type),
      bytesText(buffer.bytes), buffer.slot, `${buffer.first}–${buffer.last}`,
    ])));
  return { element, select: moveTo };
}
