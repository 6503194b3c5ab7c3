// Draws a failure's diff and error maps. All text goes in as text, never as markup.
"use strict";

const WRONG = "#e5484d";
const MAX_ALIGNED_PAIRS = 250000;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// For each side, the indices of the words that are not in their longest common subsequence.
function changedWords(left, right) {
  const changed = [new Set(left.keys()), new Set(right.keys())];
  if (left.length * right.length > MAX_ALIGNED_PAIRS) return changed;
  const common = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      common[i][j] = left[i] === right[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  let [i, j] = [0, 0];
  while (i < left.length && j < right.length) {
    if (left[i] === right[j]) {
      changed[0].delete(i++);
      changed[1].delete(j++);
    } else if (common[i + 1][j] >= common[i][j + 1]) i++;
    else j++;
  }
  return changed;
}

function changedLines(theirs, ours) {
  const sides = [theirs, ours].map(line => line.match(/\w+|\s+|./gu) ?? []);
  const changed = changedWords(...sides);
  const lines = [];
  for (const [side, words] of sides.entries()) {
    if (!words.length) continue;
    const isPair = sides[1 - side].length > 0;
    const parts = words.map((word, at) => (isPair && changed[side].has(at) ? element("mark", "", word) : word));
    lines.push(element("div", side ? "good" : "bad", side ? "+ " : "− ", ...parts));
  }
  return lines;
}

function drawDiff({ diff, sides }) {
  const key = element("div", "dim", `− is ${sides[0]}, + is ${sides[1]}`);
  const lines = diff.flatMap(([mark, theirs, ours]) => {
    if (mark === "!") return changedLines(theirs, ours);
    return element("div", mark === "@" ? "dim" : "", `${mark} ${theirs}`);
  });
  return element("div", "diff", key, ...lines);
}

function drawStages({ stages, divergence }) {
  const list = element("ol", "stages", ...stages.map(name => element("li", name === divergence ? "bad" : "", name)));
  list.start = 0;
  return element("details", "", element("summary", "", `First differs at ${divergence}, of ${stages.length} stages`), list);
}

function drawMap({ tensor, row_dim, column_dim, row_size, column_size, shares }) {
  const [rows, columns] = [shares.length, shares[0].length];
  const [left, top] = [52, 6];
  const width = Math.min(Math.max(columns * 16, 128), 256);
  const height = Math.min(Math.max(rows * 16, 48), 192);
  const opacity = share => 0.25 + 0.75 * share;
  const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, String(text));

  const cells = shape("g", { fill: WRONG, "shape-rendering": "crispEdges", class: "cells" });
  for (const [row, values] of shares.entries()) {
    for (const [column, share] of values.entries()) {
      if (!share) continue;
      const place = { x: left + (column * width) / columns, y: top + (row * height) / rows };
      const size = { width: width / columns, height: height / rows, opacity: opacity(share) };
      cells.append(shape("rect", { ...place, ...size }, shape("title", {}, `${Math.round(100 * share)}% wrong`)));
    }
  }
  const below = top + height + 13;
  const axes = shape(
    "g",
    { class: "axes" },
    shape("rect", { x: left, y: top, width, height, fill: "none", stroke: "#888" }),
    label(left - 4, top + 9, "end", 0),
    label(left - 4, top + height / 2 + 4, "end", row_dim),
    label(left - 4, top + height, "end", row_size - 1),
    label(left, below, "start", 0),
    label(left + width / 2, below, "middle", column_dim),
    label(left + width, below, "end", column_size - 1),
  );
  const legend = shape("g", { class: "legend" }, label(left - 4, below + 18, "end", "wrong:"));
  for (const [step, share] of [0.01, 0.5, 1].entries()) {
    const x = left + 48 * step;
    legend.append(shape("rect", { x, y: below + 9, width: 10, height: 10, fill: WRONG, opacity: opacity(share) }));
    legend.append(label(x + 13, below + 18, "start", `${100 * share}%`));
  }
  const caption = `Wrong elements of ${tensor}, by ${[row_dim, column_dim].filter(Boolean).join(" and ")}`;
  const size = { width: left + Math.max(width, 150) + 4, height: below + 24 };
  const picture = shape("svg", { ...size, role: "img", "aria-label": caption }, cells, axes, legend);
  return element("figure", "", element("figcaption", "", caption), picture);
}
