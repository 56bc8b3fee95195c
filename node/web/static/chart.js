import { html, svg } from "./dom.js";

// chart plots each audit's error as a dot, against the threshold at that time.
export function chart(audits) {
  const left = 30, right = 296, top = 8, bottom = 76;
  const most = Math.ceil(Math.max(1, ...audits.flatMap(a => [a.reconstruction_error, a.threshold])));
  const x = i => left + (right - left) * i / audits.length;
  const y = value => bottom - (bottom - top) * value / most;
  const steps = audits.flatMap((a, i) => [`${x(i)},${y(a.threshold)}`, `${x(i + 1)},${y(a.threshold)}`]);
  const plot = svg("svg", { viewBox: "0 0 300 98", role: "img", "aria-label": "Error and threshold of the latest audits" },
    ...[0, most].flatMap(value => [
      svg("line", { class: "axis", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 3, "text-anchor": "end" }, `${value}`),
    ]),
    svg("polyline", { class: "threshold", points: steps.join(" ") }),
    ...audits.map((a, i) => svg("circle",
      { class: a.points ? "false" : "passed", cx: x(i + 0.5), cy: y(a.reconstruction_error), r: a.points ? 3.5 : 2.2 },
      svg("title", {}, `${a.name} (${a.fidelity}): error ${a.reconstruction_error.toFixed(2)}, threshold ${a.threshold.toFixed(2)}`))),
    svg("circle", { class: "passed", cx: 33, cy: 91, r: 2.2 }), svg("text", { x: 40, y: 94 }, "error"),
    svg("line", { class: "threshold", x1: 82, x2: 100, y1: 91, y2: 91 }), svg("text", { x: 104, y: 94 }, "threshold"),
    svg("circle", { class: "false", cx: 170, cy: 91, r: 3.5 }), svg("text", { x: 178, y: 94 }, "false receipt"));
  return html("figure", {}, html("figcaption", {}, "Error in its latest receipts, in levels of 255, oldest first"), plot);
}
