"use strict";

const WINDOW_MS = 60_000;
const SVG_TAGS = new Set(["svg", "line", "text", "polyline", "polygon"]);

// Every node is made here, and strings become text nodes, so nothing from the server is ever read as HTML.
function element(tag, attributes, ...children) {
  const namespace = SVG_TAGS.has(tag) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The top of an axis whose half is a round number too.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find(step => step * power >= value);
}

// Each of `series` is [label, color, function of a sample]. `lowestTop` keeps a quiet chart from magnifying noise.
class Chart {
  constructor({ title, note, format, lowestTop, series }) {
    Object.assign(this, { format, lowestTop });
    this.series = series.map(([label, color, read]) => (
      { label, read, style: `--color: var(--${color})`, latest: element("b", {}, "–") }
    ));
    const keys = this.series.map(({ label, style, latest }) => element("div", { style }, element("small", {}, label), latest));
    this.plot = element("svg", { role: "img", "aria-label": `${title} over the last minute` });
    this.node = element("section", {},
      element("h2", {}, title, element("small", {}, note)), element("div", { class: "legend" }, ...keys), this.plot);
  }

  draw(samples) {
    const { width, height } = this.plot.getBoundingClientRect();
    const [left, bottom, top] = [52, height - 18, 8];
    const newest = samples.at(-1);
    const highest = roundUp(Math.max(this.lowestTop, ...this.series.flatMap(({ read }) => samples.map(read))));
    const x = time => (width - (newest.time - time) / WINDOW_MS * (width - left)).toFixed(1);
    const y = value => (bottom - value / highest * (bottom - top)).toFixed(1);

    const grid = [0, highest / 2, highest].flatMap(value => [
      element("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
      element("text", { x: left - 6, y: y(value), dy: 4, "text-anchor": "end" }, this.format(value)),
    ]);
    const times = [[1, "start"], [0.5, "middle"], [0, "end"]].map(([part, anchor]) => element(
      "text", { x: x(newest.time - part * WINDOW_MS), y: height - 2, "text-anchor": anchor },
      part ? `${part * WINDOW_MS / 1000} s ago` : "now",
    ));
    const lines = this.series.map(({ read, style, latest }, index) => {
      latest.textContent = this.format(read(newest));
      const points = samples.map(sample => `${x(sample.time)},${y(read(sample))}`).join(" ");
      const area = element("polygon", { style, points: `${x(samples[0].time)},${y(0)} ${points} ${width},${y(0)}` });
      return [...(index === 0 ? [area] : []), element("polyline", { style, points })];
    });
    this.plot.replaceChildren(...grid, ...times, ...lines.reverse().flat());
  }
}

