"use strict";
// Elements are built as nodes and strings are appended as text, so no name is read as markup.

const PALETTE = ["#2f6fde", "#d9730d", "#12957f", "#cf3f5b", "#8257d6", "#6b8e23", "#b8499f", "#1789b0"];
const GREY = "#98a2b3";
const hue = (index) => PALETTE[index] ?? `hsl(${(index * 137.5) % 360} 45% ${index % 2 ? 38 : 56}%)`;
const whole = (value) => Math.round(value).toLocaleString("en-US");
const percent = (part, total) => `${(total ? (100 * part) / total : 0).toFixed(1)}%`;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const swatch = (color) => html("span", { class: "swatch", style: `background:${color}` });
const legend = (entries) =>
  html("div", { class: "legend" }, ...entries.map(([color, text]) => html("span", {}, swatch(color), text)));

function card(id, size, title, caption, body, ...controls) {
  const bar = html("div", { class: "bar" }, html("h2", {}, title), ...controls);
  return html("section", { id, class: size }, bar, html("p", {}, caption), body);
}

// A menu, and a box that holds `draw(index)` for its choice.
function chooser(name, labels, draw, first = 0) {
  const menu = html("select", { "aria-label": name }, ...labels.map((label) => html("option", {}, label)));
  const box = html("div");
  menu.selectedIndex = first;
  menu.onchange = () => box.replaceChildren(...draw(menu.selectedIndex));
  menu.onchange();
  return [menu, box];
}

// Each part is a colour, a size and a name.
function stack(parts, total) {
  const piece = ([color, size, title]) =>
    html("div", { title, style: `background:${color};width:${(100 * size) / (total || 1)}%` });
  return html("div", { class: "stack" }, ...parts.map(piece));
}

// Each column is a heading and a class.
function table(columns, rows) {
  const head = columns.map(([heading, kind]) => html("th", { class: kind === "code" ? "" : kind }, heading));
  const line = (row) => html("tr", {}, ...row.map((cell, n) => html("td", { class: columns[n][1] }, ...[cell].flat())));
  const body = html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...rows.map(line)));
  return html("div", { class: "scroll" }, body);
}
