// What each command's page shows. Nothing is computed here that the result does not say.
"use strict";

const entries = (object) => Object.entries(object ?? {});
const sizesText = (shapes) => {
  const texts = entries(shapes).map(([name, sizes]) => `${name} ${shape(sizes)}`);
  return texts.slice(0, 4).join(", ") + (texts.length > 4 ? ` and ${texts.length - 4} more` : "");
};
const times = (factor) => `${factor?.toFixed(2) ?? "–"}×`;
const errorText = (error) => (error === null ? "differs" : number(error));

function setting(result) {
  const parts = [
    result.machine && (result.machine.gpu ?? result.machine.cpu),
    result.threads && counted(result.threads, "thread"),
    result.shapes && sizesText(result.shapes),
    result.flags,
  ];
  return faint(parts.filter(Boolean).join(" · "));
}

function programSections(result, kernels = result.graph?.filter((kernel) => kernel.runs)) {
  return [
    result.plan?.length > 0 && section("The memory plan",
      faint("Each box is a tensor, for as long as it is alive. Dynamic sizes are at their likely values."),
      memoryPlan(result.plan, result.graph)),
    kernels?.length > 0 && section("The graph", graphView(kernels)),
  ];
}

function lossSection({ artifact_bytes: sizes, latency, error, worst_layers: layers, warnings }) {
  return section("Against the float build",
    tiles(sizes && ["size", `${bytes(sizes.before)} → ${bytes(sizes.after)}`], ["speed", latency ? times(latency.speedup) : "not measured"],
      ["error", error ? errorText(error.l2) : "not measured"], ["top-1 agreement", percent(error?.top1_agreement)]),
    (warnings ?? []).map((warning) => html("p", { class: "bad" }, warning)),
    layers?.length > 0 && [faint("The worst layers, by the error that each causes alone."),
      bars(layers.map((layer) => ({ label: layer.name, value: layer.error ?? 0, text: errorText(layer.error), colour: layer.kept ? "muted" : "main" })))]);
}

function compileView(result) {
  const costs = [["nodes", "nodes", number], ["kernels", "kernels", number], ["FLOPs", "flops", quantity],
    ["memory traffic", "traffic_bytes", bytes], ["peak memory", "peak_bytes", bytes]];
  const counts = (object) => entries(object).map(([name, count]) => `${count} ${name}`).join(", ");
  const change = ([label, key, show]) => {
    const [before, after] = [result.before[key], result.after[key]];
    return { label, value: before ? after / before : 1, text: `${show(before)} → ${show(after)}` };
  };
  return [
    tiles(["output", result.output], ["compiled in", `${number(result.compile_s)} s`], ["target", result.arch ?? result.cpu],
      ["size", bytes(result.artifact_bytes)], ["workspace", bytes(result.workspace_bytes)], ["kernels in a run", result.kernels]),
    result.lossy && lossSection(result.lossy),
    result.before && section("Before and after the passes", faint("What is left, as a share of the imported graph. A kernel of the graph may take several launches in a run."),
      bars([{ label: "as imported", value: 1, text: "", colour: "muted" }, ...costs.map(change)])),
    result.passes?.length > 0 && section("Pass by pass", table(result.passes, [
      ["pass", (pass) => pass.name], ["removed or fused", (pass) => counts(pass.removed)], ["added", (pass) => counts(pass.added)],
      ...costs.map(([label, key, show]) => [label, (pass) => pass.after[key], show]), ["ms", (pass) => pass.ms, number]])),
    programSections(result),
  ];
}

function runView(result) {
  return section("Outputs", table(result.outputs, [
    ["name", (output) => output.name], ["type", (output) => `${output.dtype} ${shape(output.shape)}`],
    ...["min", "max", "mean"].map((key) => [key, (output) => output[key], number]),
    ["not finite", (output) => output.not_finite, number]]));
}

function benchView({ results, baseline }) {
  const label = (entry) => `batch ${entry.batch}, ${counted(entry.threads, "thread")}`;
  const change = ({ baseline: earlier }) => (earlier ? `${earlier.change > 0 ? "+" : ""}${percent(earlier.change)}, ${earlier.verdict}` : "–");
  return [
    section("Throughput", bars(results.map((entry) => ({ label: label(entry), value: entry.throughput, text: `${number(entry.throughput)} samples/s` })))),
    section("Times and memory", table(results, [
      ["case", label], ...["p50", "p95", "p99"].map((key) => [`${key} ms`, (entry) => entry.latency_ms[key], number]),
      ["load ms", (entry) => entry.load_ms, number], ["first run ms", (entry) => entry.first_run_ms, number],
      ["peak memory", (entry) => entry.peak_memory_bytes, bytes], ...(baseline ? [["against the baseline", change]] : [])])),
    section("Latency distributions", results.map((entry) => distribution(label(entry), entry))),
  ];
}

function compareView({ variants, idle_passes: idle }) {
  return [
    section("Speed", faint(`Over ${variants[0].name}. The lines are 95% confidence intervals.`), bars(variants.map((variant, position) => ({
      label: variant.name, value: variant.speedup, interval: position ? variant.speedup_interval : null,
      colour: position ? "main" : "muted", text: `${times(variant.speedup)}, ${milliseconds(variant.latency_ms.p50)}`,
    }))), idle?.length > 0 && faint(`These passes make no difference to the code: ${idle.join(", ")}.`)),
    section("Builds", table(variants, [
      ["variant", (variant) => variant.name], ["error against -O0", (variant) => variant.error, errorText],
      ["kernels", (variant) => variant.kernels, number], ["FLOPs", (variant) => variant.flops, quantity],
      ["workspace", (variant) => variant.workspace_bytes, bytes], ["size", (variant) => variant.artifact_bytes, bytes],
      ["compile s", (variant) => variant.compile_s, number]])),
    section("Latency distributions", variants.map((variant) => distribution(variant.name, variant))),
  ];
}

function inspectView(result) {
  const ports = ["inputs", "outputs", "states"].flatMap((key) => result[key].map((port) => ({ ...port, role: key.slice(0, -1) })));
  const sizes = result.sizes.map((size) => `${size.name}=${size.likely}`).join(", ");
  return [
    tiles(["file", bytes(result.file_bytes)], ["external data", bytes(result.external_bytes || null)], ["producer", result.producer], ["opset", result.opset],
      ["parameters", quantity(result.parameters)], [result.compiles === false ? "FLOPs, at least" : "FLOPs", quantity(result.flops)],
      ["target", result.code?.join(", ")], ["kernels", result.kernels], ["weights", bytes(result.weight_bytes)],
      ["workspace", bytes(result.workspace_bytes)]),
    faint(`Source hash ${result.source_hash}.${sizes && ` Counted at ${sizes}.`}`),
    result.unsupported.length > 0 && section("Why it will not compile", html("ul", { class: "bad scroll" }, result.unsupported.map((text) => html("li", {}, text)))),
    section("Inputs and outputs", table(ports, [["", (port) => port.role], ["name", (port) => port.name], ["type", (port) => `${port.dtype} ${shape(port.shape)}`]])),
    section("Operators", bars(entries(result.operators).map(([label, value]) => ({ label, value, text: value })))),
    result.layers?.length > 0 && section("Layers", table(result.layers.slice(0, MOST_ROWS), [
      ["node", (layer) => layer.name], ["type", (layer) => layer.type],
      ["parameters", (layer) => layer.parameters, quantity], ["FLOPs", (layer) => layer.flops, quantity]])),
    programSections(result),
  ];
}

function kernelSections({ kernels, limits }) {
  return kernels.length > 0 && [
    section("Roofline", faint("A circle's area is its share of the time. FLOPs are nominal, so Winograd can pass the limit."), roofline(kernels, limits)),
    section("Kernels", table([...kernels].sort((a, b) => b.ms - a.ms).slice(0, MOST_ROWS), [
      ["ms", (kernel) => kernel.ms, number], ["share", (kernel) => kernel.share, percent],
      ["FLOP/s", (kernel) => kernel.flops_per_s || null, quantity], ["of limit", (kernel) => kernel.of_compute || null, percent],
      ["bytes/s", (kernel) => kernel.bytes_per_s, quantity], ["of memory", (kernel) => kernel.of_memory, percent], ["nodes", kernelTitle]])),
  ];
}

function profileView(result) {
  return [
    tiles(["a run", milliseconds(result.latency_ms.p50)], ["kernels", result.kernels.length], ["most alive", bytes(result.memory.peak_live_bytes)],
      ["arithmetic limit", quantity(result.limits.flops_per_s, "FLOP/s")], ["memory limit", quantity(result.limits.memory_bytes_per_s, "B/s")]),
    kernelSections(result),
    result.timeline.length > 0 && section("Memory over a run", liveMemory(result.timeline)),
    programSections(result, result.kernels),
  ];
}

function verifyView(result) {
  const found = result.first_divergence;
  return [
    html("p", { class: result.passed ? "good" : "bad" }, html("b", {}, result.passed ? "Passed" : "Failed"),
      `, against ${result.against} within ${number(result.tolerance)}.${result.intact ? "" : " The artifact's weights are damaged."}`),
    found && tiles(["first divergence", found.node ?? found.value], ["type", found.type ?? ""],
      ["error there", found.kind === "value" ? number(found.error) : found.kind], ["cause", found.pass ? `the pass ${found.pass}` : found.cause ?? "unknown"]),
    result.undiagnosed && faint(result.undiagnosed),
    section("Outputs", table(result.outputs, [
      ["name", (output) => output.name], ["shape", (output) => shape(output.shape)], ["error", (output) => output.error, errorText],
      ["largest difference", (output) => output.largest_difference, number], ["", (output) => (output.passed ? "ok" : "failed")]])),
    result.layers?.length > 0 && section("Error by layer", faint("Of each kernel's last value, against -O0. The dashed line is the tolerance."),
      errorByLayer(result.layers, result.tolerance)),
  ];
}

function adviseView(result) {
  const { base, advice } = result, measured = [...advice, ...result.tried].filter((entry) => entry.measured);
  const isTimed = result.goal === "latency" || result.goal === "throughput";
  const reasons = [...result.tried.filter((entry) => entry.failure), ...result.untried];
  return [
    tiles(["as given", milliseconds(base.latency_ms.p50)], ["size", bytes(base.artifact_bytes)], ["memory", bytes(base.memory_bytes)]),
    result.hot_spots.map((spot) => html("p", {}, `${percent(spot.share)} of the time is in ${kernelTitle(spot)}.`)),
    section(`Gain in ${result.goal}`, advice.length === 0 && html("p", {}, "Nothing that was tried helps."),
      bars([{ label: "As given", value: 1, text: times(1), colour: "muted" }, ...measured.map(({ title, outcome, measured: figures }) => ({
        label: title, value: figures.gain, interval: isTimed ? figures.speedup_interval : null,
        colour: { helps: "main", "too inexact": "wrong" }[outcome] ?? "muted", text: `${times(figures.gain)}, error ${errorText(figures.error)}`,
      }))]), legend(["main", "advised"], ["wrong", `too inexact on ${result.error_on}`], ["muted", "no sure gain"])),
    advice.length > 0 && section("Commands", table(advice, [
      ["speed-up", (entry) => entry.measured.speedup, times], ["size", (entry) => entry.measured.artifact_bytes, bytes],
      ["memory", (entry) => entry.measured.memory_bytes, bytes], ["command", (entry) => html("code", {}, entry.command)]])),
    reasons.length > 0 && section("Not measured", table(reasons, [["change", (entry) => entry.title], ["why", (entry) => entry.reason ?? entry.failure]])),
    kernelSections(base),
  ];
}

function cacheView(result) {
  return [tiles(["folder", result.folder], ["removed", result.removed]), result.entries &&
    table(result.entries, [["kind", (entry) => entry.kind], ["key", (entry) => entry.key], ["size", (entry) => entry.bytes, bytes], ["", (entry) => entry.summary]])];
}

const VIEWS = {
  compile: compileView, run: runView, bench: benchView, compare: compareView, inspect: inspectView,
  profile: profileView, verify: verifyView, advise: adviseView, cache: cacheView,
};

{
  const result = JSON.parse(document.getElementById("result").textContent);
  document.title = `nnc ${result.command} ${result.model ?? ""}`;
  fill(document.querySelector("main"), {}, [html("h1", {}, document.title), setting(result), VIEWS[result.command]?.(result)]);
  document.body.dataset.drawn = "yes";
}
