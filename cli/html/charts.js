// The pictures. Each mark has a title, which shows when the pointer rests on it.
"use strict";

// Each row has a label, a value and its text, and perhaps a colour and an interval.
function bars(rows) {
  const most = largest(rows.map((row) => Math.max(row.value, row.interval?.[1] ?? 0))) || 1;
  const span = (from, to) => `left: ${(100 * from) / most}%; width: max(1px, ${(100 * (to - from)) / most}%)`;
  return html("div", { class: "bars" }, rows.map((row) => [
    html("span", {}, row.label),
    html("div", { class: `track ${row.colour ?? "main"}` },
      html("div", { style: span(0, row.value) }),
      row.interval && html("div", { class: "interval", style: span(...row.interval) })),
    html("span", { class: "number" }, row.text),
  ]));
}

function linearAxis(low, high, show, title, leastStep = 0) {
  high = high > low ? high : low + (Math.abs(low) || 1);
  const unit = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = Math.max(leastStep, [1, 2, 5, 10].map((k) => k * unit).find((size) => (high - low) / size <= 7));
  const ticks = [];
  for (let tick = Math.ceil(low / step); tick * step <= high && ticks.length < 10; tick++) ticks.push(tick * step);
  return { place: (value) => (value - low) / (high - low), ticks, show, title };
}

function logAxis(low, high, show, title) {
  const first = Math.floor(Math.log10(low)), last = Math.max(first + 1, Math.ceil(Math.log10(high)));
  const ticks = [];
  for (let power = first; power <= last; power += Math.ceil((last - first) / 8)) ticks.push(10 ** power);
  return { place: (value) => (Math.log10(value) - first) / (last - first), ticks, show, title, low: 10 ** first, high: 10 ** last };
}

// `draw` is given the functions that turn values into coordinates, and returns the marks.
function chart(across, up, height, draw) {
  const width = 1000, left = 78, right = 28, top = up.title ? 28 : 10, bottom = 40;
  const x = (value) => left + across.place(value) * (width - left - right);
  const y = (value) => height - bottom - up.place(value) * (height - bottom - top);
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img" },
    across.ticks.map((tick) => [
      svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: height - bottom }),
      svg("text", { x: x(tick), y: height - bottom + 16, "text-anchor": "middle" }, across.show(tick))]),
    up.ticks.map((tick) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, up.show(tick))]),
    svg("text", { x: (left + width - right) / 2, y: height - 4, "text-anchor": "middle" }, across.title),
    svg("text", { x: left, y: 14 }, up.title),
    draw(x, y));
}

const tip = (...lines) => svg("title", {}, lines.join("\n"));
const line = (points, colour = "main", dashes) =>
  svg("polyline", { class: `line ${colour}`, "stroke-dasharray": dashes, points: points.map((point) => point.join(",")).join(" ") });

function distribution(label, entry) {
  const { low_ms: low, high_ms: high, counts, above } = entry.histogram, latency = entry.latency_ms;
  const width = (high - low || low / 10) / counts.length, most = largest(counts);
  const across = linearAxis(low, low + width * counts.length, (tick) => String(Number(tick.toPrecision(6))), "ms");
  const picture = chart(across, { ...linearAxis(0, most * 1.25, number), ticks: [] }, 130, (x, y) => [
    counts.map((count, bin) => svg("rect", {
      class: "mark", x: x(low + bin * width), width: x(low + width) - x(low) - 1, y: y(count), height: y(0) - y(count),
    }, tip(counted(count, "run")))),
    ["p50", "p95"].map((key) => [
      line([[x(latency[key]), y(0)], [x(latency[key]), y(most * 1.25)]], "second"),
      svg("text", { x: x(latency[key]) + 4, y: y(most * 1.25) + 10 }, key)]),
  ]);
  const slower = above ? `; ${above} slower, up to ${milliseconds(latency.max)}, are not shown` : "";
  return [html("p", {}, html("b", {}, label), html("span", { class: "faint" }, ` ${counted(entry.iterations, "run")}${slower}`)), picture];
}

function roofline(kernels, limits) {
  const shown = kernels.filter((kernel) => kernel.flops_per_s > 0 && kernel.bytes > 0);
  const peaks = [limits.flops_per_s, limits.integer_ops_per_s, limits.half_flops_per_s].filter((peak) => peak > 0);
  if (!shown.length || !peaks.length) return faint("No kernel multiplies or reduces.");
  const intensity = (kernel) => kernel.flops / kernel.bytes, rates = shown.map((kernel) => kernel.flops_per_s);
  const ridge = largest(peaks) / limits.memory_bytes_per_s, intensities = shown.map(intensity);
  const across = logAxis(Math.min(least(intensities), ridge / 4), Math.max(largest(intensities), ridge * 2), number, "FLOPs a byte");
  const up = logAxis(Math.min(least(rates), least(peaks) / 2), largest([...rates, ...peaks]), (tick) => quantity(tick), "FLOP/s");
  const roof = (x, y, peak, bandwidth, dashes) => {
    const start = Math.max(across.low, up.low / bandwidth), corner = Math.max(start, peak / bandwidth);
    return line([[x(start), y(Math.min(peak, start * bandwidth))], [x(corner), y(peak)], [x(across.high), y(peak)]], "muted", dashes);
  };
  return [
    chart(across, up, 380, (x, y) => [
      peaks.map((peak) => roof(x, y, peak, limits.memory_bytes_per_s)),
      roof(x, y, largest(peaks), limits.cache_bytes_per_s, "4 4"),
      shown.map((kernel) => svg("circle", {
        class: `mark ${kernel.bound === "compute" ? "main" : "second"}`, "fill-opacity": 0.6,
        cx: x(intensity(kernel)), cy: y(kernel.flops_per_s), r: 3 + 30 * Math.sqrt(kernel.share),
      }, tip(kernelTitle(kernel), `${milliseconds(kernel.ms)}, ${quantity(kernel.flops_per_s, "FLOP/s")}`))),
    ]),
    legend(["main", "bound by arithmetic"], ["second", "bound by memory"],
      ["muted", "this machine's limits; dashed from a cache"]),
  ];
}

function memoryPlan(plan, graph) {
  const across = linearAxis(0, graph.length, number, "kernels, in their order", 1);
  const up = linearAxis(0, largest(plan.map((buffer) => buffer.offset + buffer.bytes)), bytes, "place in the workspace");
  return chart(across, up, 300, (x, y) => plan.map((buffer, position) => svg("rect", {
    class: "mark", "fill-opacity": position % 2 ? 0.5 : 0.75, x: x(buffer.first), width: x(buffer.last + 1) - x(buffer.first),
    y: y(buffer.offset + buffer.bytes), height: Math.max(0.5, y(0) - y(buffer.bytes)),
  }, tip(`${bytes(buffer.bytes)}, from ${kernelTitle(graph[buffer.first])}`))));
}

function liveMemory(timeline) {
  const last = timeline[timeline.length - 1], end = last.start_ms + last.ms;
  const up = linearAxis(0, largest(timeline.map((launch) => launch.live_bytes)), bytes, "alive");
  return chart(linearAxis(0, end, number, "ms"), up, 200, (x, y) => line(timeline.flatMap((launch) =>
    [launch.start_ms, launch.start_ms + launch.ms].map((time) => [x(time), y(launch.live_bytes)]))));
}

// An exact layer lies on the floor, and one with a new NaN or another shape on the ceiling.
function errorByLayer(layers, tolerance) {
  const errors = [...layers.map((layer) => layer.error), tolerance].filter((error) => error > 0);
  const up = logAxis(errors.length ? least(errors) / 2 : 1e-8, errors.length ? largest(errors) * 2 : 1, number, "relative error");
  const level = (error) => (error === null ? up.high : Math.max(error, up.low));
  return chart(linearAxis(0, layers.length, number, "layers, in their order", 1), up, 280, (x, y) => [
    line([[x(0), y(level(tolerance))], [x(layers.length), y(level(tolerance))]], "muted", "4 4"),
    layers.map((layer, position) => svg("circle", {
      class: `mark ${layer.error !== null && layer.error <= tolerance ? "main" : "wrong"}`,
      cx: x(position + 0.5), cy: y(level(layer.error)), r: layers.length > 300 ? 2 : 4,
    }, tip(`${layer.node} (${layer.type})`, layer.error === null ? layer.kind : number(layer.error)))),
  ]);
}
