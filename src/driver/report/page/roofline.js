// Each kernel's measured rate against its operations per byte, under the machine's two limits.

const limits = profile?.limits;

/** The share of its time that a kernel would need at the nearer limit, and which that is. */
function againstRoof(kernel) {
  const arithmetic = kernel.operations / limits.operations_per_second;
  const traffic = kernel.bytes / limits.bytes_per_second;
  return { share: Math.max(arithmetic, traffic) / kernel.seconds,
           bound: arithmetic >= traffic ? "arithmetic" : "memory" };
}

/** A logarithmic scale over whole decades that hold `values`. */
function decades(values, from, to) {
  const low = Math.floor(Math.log10(least(values) / 1.2));
  const high = Math.ceil(Math.log10(most(values) * 1.2));
  const scale = (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low);
  scale.ticks = Array.from({ length: high - low + 1 }, (_, n) => 10 ** (low + n));
  return scale;
}

function roofLines(x, y, ridge) {
  const { operations_per_second: peak, bytes_per_second: bandwidth } = limits;
  const start = Math.max(x.ticks[0], y.ticks[0] / bandwidth);
  const [x0, y0, x1, y1, x2] = [x(start), y(start * bandwidth), x(ridge), y(peak), x(x.ticks.at(-1))];
  const slope = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  return [
    svg("path", { class: "roof", d: `M${x0},${y0} L${x1},${y1} H${x2}` }),
    svg("text", { x: 12, y: -7, transform: `translate(${x0},${y0}) rotate(${slope})` },
        `memory, ${metricText(bandwidth, "B/s")}`),
    svg("text", { x: x2 - 4, y: y1 - 7, "text-anchor": "end" }, `arithmetic, ${metricText(peak, "op/s")}`),
  ];
}

function rooflinePlot(points) {
  const [width, height, left, right, top, bottom] = [760, 420, 76, 745, 12, 380];
  const ridge = limits && limits.operations_per_second / limits.bytes_per_second;
  const x = decades([...points.map((p) => p.intensity), ...(limits ? [ridge / 3, ridge * 3] : [])], left, right);
  const y = decades([...points.map((p) => p.rate), ...(limits ? [limits.operations_per_second] : [])], bottom, top);
  const longest = points[0].kernel.seconds;
  return svg(
    "svg", { class: "plot", viewBox: `0 0 ${width} ${height}` },
    x.ticks.map((tick) => [
      svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
      svg("text", { x: x(tick), y: bottom + 16, "text-anchor": "middle" }, Number(tick.toPrecision(1))),
    ]),
    y.ticks.map((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, metricText(tick, "op/s")),
    ]),
    svg("text", { x: (left + right) / 2, y: height - 6, "text-anchor": "middle" }, "operations per byte"),
    limits && roofLines(x, y, ridge),
    points.map(({ kernel, number, intensity, rate }) => svg(
      "circle",
      { cx: x(intensity), cy: y(rate), r: 3 + 9 * Math.sqrt(kernel.seconds / longest),
        class: kernel.kind, "data-kernel": number },
      svg("title", {}, `${labelOf(number)}\n${secondsText(kernel.seconds)}, ${metricText(rate, "op/s")}`))));
}

function rooflineView() {
  if (!profile) {
    return { element: html("div", { class: "sheet" }, html(
      "p", {}, "Nothing was timed. Add ", html("code", {}, "--profile"),
      " to run the model and plot each kernel against this machine's limits.")) };
  }
  const timed = kernels
    .map((kernel, number) => ({ kernel, number, intensity: kernel.operations / kernel.bytes,
                                rate: kernel.operations / kernel.seconds }))
    .filter(({ kernel }) => kernel.seconds > 0)
    .sort((a, b) => b.kernel.seconds - a.kernel.seconds);
  const points = timed.filter(({ kernel }) => kernel.operations > 0 && kernel.bytes > 0);
  const rows = timed.map(({ kernel, number, rate }) => {
    const roof = limits && againstRoof(kernel);
    return [number, html("span", { class: `kind ${kernel.kind}` }, labelOf(number)),
            secondsText(kernel.seconds), percentText(kernel.seconds / totalSeconds),
            metricText(rate, "op/s"), metricText(kernel.bytes / kernel.seconds, "B/s"),
            roof && `${percentText(roof.share)} of ${roof.bound}`];
  });
  return { element: html(
    "div", { class: "sheet" },
    points.length > 0 && [rooflinePlot(points), legend("A larger dot took longer.")],
    html("p", {}, `Each kernel's fastest of ${countText(profile.runs, "run")}. `,
         limits ? "The limits were measured on this machine; a kernel whose data stays in a cache can pass the memory's."
                : "This device's limits are not known."),
    html("h3", {}, "Slowest first"),
    table(["kernel", "time", "share", "arithmetic", "traffic", limits && "nearer limit"], 1, rows)) };
}
