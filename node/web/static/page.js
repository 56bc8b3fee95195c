// Names come from peers. They enter the page only as text nodes, never as markup.

const refreshMillis = 1000;
const byId = id => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Direction marks could make one name look like another.
const visible = text => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");
const note = text => text && html("p", { class: "quiet" }, visible(text));
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function size(bytes) {
  const unit = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const value = bytes / 1000 ** unit;
  return `${value.toFixed(unit && value < 10 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][unit]}`;
}

// show redraws only the items that changed, so that pictures are not fetched again.
const drawn = new WeakMap();
function show(parent, items, draw) {
  const old = new Map([...parent.children].map(node => [drawn.get(node), node]));
  const nodes = items.map(item => {
    const key = JSON.stringify(item);
    const node = old.get(key) ?? draw(item);
    old.delete(key);
    drawn.set(node, key);
    return node;
  });
  for (const node of [...parent.children]) if (!nodes.includes(node)) node.remove();
  nodes.forEach((node, i) => parent.children[i] === node || parent.insertBefore(node, parent.children[i] ?? null));
}

function totals(s) {
  const saved = Math.max(0, s.delivered_bytes - s.delivered_wire_bytes);
  return [
    ["Saved", size(saved), `${Math.floor(100 * saved / (s.delivered_bytes || 1))}% of ${size(s.delivered_bytes)}`],
    ["Delivered", count(s.delivered_files, "file"), `${size(s.delivered_wire_bytes)} on the wire`],
    ["Queued", count(s.queued_files, "file"), size(s.queued_bytes)],
    ["Inbox", count(s.inbox_files, "file"), size(s.inbox_bytes)],
    ["Peers", `${s.peers}`, `${s.peers_connected} connected, ${s.peers_evicted} evicted`],
  ];
}

const total = ([label, figure, detail]) => html("div", { class: "card" },
  html("dt", {}, label), html("dd", { class: "figure" }, figure), html("dd", { class: "quiet" }, detail));

// chart plots each audit's error as a dot, against the threshold at that time.
function chart(audits) {
  const left = 30, right = 296, top = 8, bottom = 76;
  const most = Math.ceil(Math.max(1, ...audits.flatMap(a => [a.reconstruction_error, a.threshold])));
  const x = i => left + (right - left) * i / audits.length;
  const y = value => bottom - (bottom - top) * value / most;
  const steps = audits.flatMap((a, i) => [`${x(i)},${y(a.threshold)}`, `${x(i + 1)},${y(a.threshold)}`]);
  return svg("svg", { viewBox: "0 0 300 98", role: "img", "aria-label": "Error and threshold of the latest audits" },
    ...[0, most].flatMap(value => [
      svg("line", { class: "axis", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 3, "text-anchor": "end" }, `${value}`),
    ]),
    svg("polyline", { class: "threshold", points: steps.join(" ") }),
    ...audits.map((a, i) => svg("circle",
      { class: a.points ? "false" : "passed", cx: x(i + 0.5), cy: y(a.reconstruction_error), r: a.points ? 3.5 : 2.2 },
      svg("title", {}, `${visible(a.name)} (${a.fidelity}): error ${a.reconstruction_error.toFixed(2)}, threshold ${a.threshold.toFixed(2)}`))),
    svg("circle", { class: "passed", cx: 33, cy: 91, r: 2.2 }), svg("text", { x: 40, y: 94 }, "error"),
    svg("line", { class: "threshold", x1: 82, x2: 100, y1: 91, y2: 91 }), svg("text", { x: 104, y: 94 }, "threshold"),
    svg("circle", { class: "false", cx: 170, cy: 91, r: 3.5 }), svg("text", { x: 178, y: 94 }, "false receipt"));
}

const peer = ({ peer: p, audits, accusations }) => html("article", { class: "card" },
  html("div", { class: "row" }, html("h3", {}, visible(p.name)), html("span", { class: p.state }, p.state)),
  note(`${size(p.bytes_in)} in, ${size(p.bytes_out)} out, ${count(p.points, "point")}`),
  note(p.reason),
  accusations.length && note(`Accused by ${accusations.map(a => a.accuser).join(", ")}`),
  audits.length ? chart(audits) : note("No receipts audited yet."));

const problem = p => html("li", { class: "card" }, html("span", { class: "bad" }, visible(p.text)), note(p.advice));

const transfer = t => html("li", { class: "card" },
  html("div", { class: "row" }, html("span", {}, visible(t.name)), html("span", { class: t.status }, t.status)),
  html("progress", { value: t.progress, "aria-label": "Progress" }),
  note(`${size(t.bytes)} to ${t.peer}${t.error && `: ${t.error}`}`));

function tile(file) {
  const picture = html("div", { class: "picture" }, "no preview yet");
  if (file.picture) {
    const image = html("img", { src: file.picture, alt: "", loading: "lazy" });
    image.onerror = () => picture.replaceChildren("no preview");
    picture.replaceChildren(image);
  }
  return html("figure", { class: file.arriving ? "card arriving" : "card" }, picture,
    html("figcaption", {}, visible(file.name),
      note(`${size(file.bytes)} from ${file.peer}`), file.arriving && note("arriving, not yet verified")));
}

function render(state) {
  const more = (all, shown) => all > shown.length ? `and ${all - shown.length} more` : "";
  byId("id").textContent = state.status.id;
  show(byId("health"), state.status.problems, problem);
  show(byId("totals"), totals(state.status), total);
  show(byId("peers"), state.peers, peer);
  byId("more-peers").textContent = more(state.status.peers, state.peers);
  show(byId("queue"), state.queue, transfer);
  byId("more-queue").textContent = more(state.status.queued_files, state.queue);
  show(byId("inbox"), state.inbox, tile);
}

async function refresh() {
  const response = await fetch("state").catch(() => null);
  if (!response) return "edged does not answer. What is shown may be out of date.";
  if (!response.ok) return response.text();
  render(await response.json());
  return "";
}

// A hidden tab asks for nothing: the link may be metered.
async function poll() {
  if (!document.hidden) {
    const failure = await refresh().catch(String);
    byId("problem").textContent = failure;
    byId("problem").hidden = !failure;
  }
  setTimeout(poll, refreshMillis);
}
poll();
