// The program as a list, with its edges in lanes beside it, as a commit log is drawn. That needs no layout, so
// it stays readable at any length. A row is one kernel, with the nodes that were fused into it.
"use strict";

const ROW_HEIGHT = 26, LANE_WIDTH = 12, MOST_LANES = 14, MOST_ROWS = 20000;

// A kernel holds a lane until its last reader. When none is free, the last one is shared.
function assignLanes(kernels, sourcesOf) {
  const lastReader = kernels.map((_, row) => row);
  kernels.forEach((_, row) => sourcesOf[row].forEach((source) => (lastReader[source] = row)));
  const busyUntil = [];
  return kernels.map((_, row) => {
    const free = busyUntil.findIndex((until) => until <= row);
    const lane = free >= 0 ? free : Math.min(busyUntil.length, MOST_LANES - 1);
    busyUntil[lane] = Math.max(busyUntil[lane] ?? 0, lastReader[row]);
    return lane;
  });
}

const colourOf = (kernel) => (kernel.flops > 0 ? "main" : "second");

function drawLanes(kernels) {
  const rowOf = new Map(kernels.map((kernel, row) => [kernel.site, row]));
  const sourcesOf = kernels.map((kernel) => kernel.sources.map((site) => rowOf.get(site)).filter((row) => row !== undefined));
  const lanes = assignLanes(kernels, sourcesOf);
  const x = (row) => (lanes[row] + 1) * LANE_WIDTH, y = (row) => (row + 0.5) * ROW_HEIGHT;
  const edges = sourcesOf.flatMap((sources, row) =>
    sources.map((source) => `M${x(source)} ${y(source)}V${y(row) - ROW_HEIGHT / 2}Q${x(source)} ${y(row)} ${x(row)} ${y(row)}`));
  return svg("svg", { width: (largest(lanes) + 2) * LANE_WIDTH, height: kernels.length * ROW_HEIGHT },
    svg("path", { class: "line muted", d: edges.join("") }),
    kernels.map((kernel, row) => svg("circle", { class: `mark ${colourOf(kernel)}`, cx: x(row), cy: y(row), r: 4 })));
}

function kernelDetails(kernel) {
  const nodes = kernel.nodes.map((name, position) => [name, kernel.types[position]]);
  return [
    html("p", {}, html("code", {}, kernel.name), ` ${quantity(kernel.flops, "FLOP")}, ${bytes(kernel.bytes)} read and written`),
    table(nodes, [["node", (node) => node[0]], ["type", (node) => node[1]]]),
  ];
}

// Typing marks the rows that match, and Enter goes to the next.
function searchBox(kernels, rows, list) {
  const box = html("input", { type: "search", placeholder: "Find a node, a type or a kernel" }), tally = html("span", { class: "faint" });
  const texts = kernels.map((kernel) => [kernel.name, ...kernel.nodes, ...kernel.types].join("\n").toLowerCase());
  let found = [], turn = 0;
  const advance = () => {
    if (found.length) list.scrollTop = found[turn++ % found.length].offsetTop - 3 * ROW_HEIGHT;
  };
  box.addEventListener("input", () => {
    const wanted = box.value.toLowerCase();
    found = wanted ? rows.filter((_, row) => texts[row].includes(wanted)) : [];
    rows.forEach((row, position) => row.classList.toggle("dim", !texts[position].includes(wanted)));
    tally.textContent = wanted ? `${found.length} of ${counted(rows.length, "kernel")}` : "";
    turn = 0;
    advance();
  });
  box.addEventListener("keydown", (event) => event.key === "Enter" && advance());
  return html("div", {}, box, tally);
}

function graphView(all) {
  const kernels = all.slice(0, MOST_ROWS), lanes = drawLanes(kernels), details = html("div");
  const rows = kernels.map((kernel) => {
    const row = html("div", { class: `row ${colourOf(kernel)}`, style: `padding-left: ${lanes.getAttribute("width")}px` },
      html("span", { class: "group" }, fusedTypes(kernel, 7)),
      html("span", { class: "name" }, kernel.node ?? ""),
      html("span", { class: "faint" }, kernel.name),
      kernel.share !== undefined && html("b", { class: "number", style: "width: 50px" }, percent(kernel.share)));
    row.addEventListener("click", () => {
      rows.forEach((other) => other.classList.toggle("chosen", other === row));
      details.replaceChildren(...kernelDetails(kernel));
    });
    return row;
  });
  const list = html("div", { class: "graph" }, rows, lanes);
  const cut = all.length > MOST_ROWS ? ` Only the first ${MOST_ROWS} of ${all.length} are shown.` : "";
  return [faint(`A row is one kernel, with the nodes that were fused into it. Click it for their names.${cut}`),
    searchBox(kernels, rows, list), list, legend(["main", "multiplies or reduces"], ["second", "other work"]), details];
}
