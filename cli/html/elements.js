// Elements, and numbers as text. Names come from a model, so they only ever become text nodes.
"use strict";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

function svg(tag, attributes = {}, ...children) {
  const namespace = document.getElementById("namespace").namespaceURI;
  return fill(document.createElementNS(namespace, tag), attributes, children);
}

const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);

function number(value) {
  if (value === null || value === undefined) return "–";
  if (value !== 0 && Math.abs(value) < 0.001) return value.toExponential(1).replace(".0e", "e");
  return Math.abs(value) >= 1000 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));
}

function quantity(value, unit = "") {
  if (value === null || value === undefined) return "–";
  let power = 0;
  for (; value >= 999.5 && power < 5; power++) value /= 1000;
  return `${number(value)} ${["", "k", "M", "G", "T", "P"][power]}${unit}`.trim();
}

const bytes = (value) => quantity(value, "B");
const milliseconds = (value) => `${number(value)} ms`;
const percent = (value) => (value === null || value === undefined ? "–" : `${(100 * value).toFixed(1)}%`);
const shape = (sizes) => (sizes ? `[${sizes.join(", ")}]` : "of unknown rank");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const faint = (...children) => html("p", { class: "faint" }, children);
const section = (title, ...children) => html("section", {}, html("h2", {}, title), children);

// Each is [label, value]; those without a value are left out.
function tiles(...pairs) {
  const shown = pairs.filter((pair) => pair && pair[1] !== undefined && pair[1] !== "" && pair[1] !== "–");
  return html("div", { class: "tiles" }, shown.map(([label, value]) => html("div", {}, label, html("b", {}, value))));
}

// Each column is [title, how to get a row's value, how to show it if it is a number]. A click on a title sorts.
function table(rows, columns) {
  const style = (show) => (show ? "number" : undefined);
  const body = html("tbody");
  const show = (order) => {
    body.replaceChildren();
    fill(body, {}, order.map((row) =>
      html("tr", {}, columns.map(([, get, text]) => html("td", { class: style(text) }, text ? text(get(row)) : get(row))))));
  };
  const titles = columns.map(([title, get, text]) => {
    const cell = html("th", { class: style(text) }, title);
    const compare = text ? (a, b) => get(b) - get(a) : (a, b) => String(get(a)).localeCompare(String(get(b)));
    cell.addEventListener("click", () => show([...rows].sort(compare)));
    return cell;
  });
  show(rows);
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, titles)), body));
}

const legend = (...pairs) =>
  html("p", { class: "legend faint" }, pairs.map(([colour, text]) => html("span", { class: colour }, text)));

// Such as "Conv + Add + Relu".
function fusedTypes(kernel, most = 5) {
  const types = kernel.types;
  if (types.length <= most) return types.join(" + ") || "a copy";
  return `${kernel.type} + ${types.length - 1} more`;
}

const kernelTitle = (kernel) => `${kernel.node ?? kernel.name} (${fusedTypes(kernel)})`;
