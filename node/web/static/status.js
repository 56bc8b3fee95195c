// Draws health, totals, gateways, the queue and peers from the daemon's rows.

import { chart } from "./chart.js";
import { count, get, html, note, sentence, when } from "./dom.js";
import { all, feed, rows } from "./live.js";

// Each state's words and tone. The worst come first.
const peerStates = {
  evicted: ["evicted", "bad"], cloned: ["two nodes have its ID", "bad"], unreachable: ["cannot be reached", "warn"],
  connected: ["connected", "good"], relay: ["no direct link; files go to its mailbox", "quiet"], idle: ["not connected now", "quiet"],
};
const gatewayStates = {
  quiet: ["gone quiet", "bad"], problem: ["has a problem", "bad"], unknown: ["has sent no report", "warn"],
  unused: ["has had no picture yet", "warn"], ok: ["well", "good"],
};
const transferStates = {
  failed: ["failed", "bad"], waiting: ["will be tried again", "warn"], sending: ["being sent", "busy"],
  relayed: ["left with the broker", "busy"], queued: ["waits its turn", "quiet"], delivered: ["delivered", "good"],
};
function badge(states, state) {
  const [words, tone] = states[state] ?? [state, "quiet"];
  return html("span", { class: `badge ${tone}` }, words);
}

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
function worstFirst(list, states, stateOf = row => row.state) {
  const rank = row => Object.keys(states).indexOf(stateOf(row));
  return list.sort((a, b) => rank(a) - rank(b) || byName(a.name, b.name));
}

function ago(millis) {
  if (!millis) return "never";
  const minutes = Math.floor((feed.now - millis) / 60_000);
  const [n, unit] = minutes < 120 ? [minutes, "minute"] : minutes < 2880 ? [minutes / 60, "hour"] : [minutes / 1440, "day"];
  return html("time", { title: when(millis) }, minutes < 1 ? "just now" : `${count(Math.floor(n), unit)} ago`);
}

const capital = text => text.charAt(0).toUpperCase() + text.slice(1);
const trouble = ({ text, advice }, prefix) =>
  [html("p", {}, prefix, sentence(prefix ? text : capital(text))), advice && note(...sentence(capital(advice)))];
const troublesOf = g => g.problems ?? [];

// A file that lies at the broker for this long, with no word from its peer, is worth a warning.
const mailboxMillis = 120_000;
function isUncollected(peer) {
  const relayed = rows.get(`queue/${peer.id}`)?.front.find(t => t.state === "relayed");
  return relayed && peer.state !== "connected" && feed.now - Math.max(relayed.added, peer.seen ?? 0) > mailboxMillis;
}

// listed names the first few of some rows.
const listed = list => list.slice(0, 3).map(row => row.name).join(", ") + (list.length > 3 ? ` and ${list.length - 3} more` : "");

// alarms lists what needs a person, and then what only waits.
export function alarms() {
  const named = (tab, name) => html("b", {}, html("a", { href: `#tab=${tab}` }, name), ": ");
  const peers = worstFirst(all("peer"), peerStates), gateways = worstFirst(all("gateway"), gatewayStates);
  const group = (key, tab, list, text, advice) =>
    list.length ? [{ key, tone: "warn", body: () => trouble({ text, advice }, named(tab, listed(list))) }] : [];
  const inState = state => gateways.filter(g => g.state === state);
  const explained = p => all("problem").some(problem => problem.id === `stuck:${p.id.slice(0, 8)}`);
  return [
    ...all("problem").map(p => ({ key: `problem/${p.id}`, tone: "bad", body: () => trouble(p) })),
    ...gateways.filter(g => troublesOf(g).length)
      .map(g => ({ key: `gateway/${g.id}`, tone: "bad", body: () => troublesOf(g).flatMap(t => trouble(t, named("gateways", g.name))) })),
    ...peers.filter(p => p.state === "evicted")
      .map(p => ({ key: `peer/${p.id}`, tone: "warn", body: () => trouble({ text: `evicted (${p.reason})` }, named("peers", p.name)) })),
    ...peers.filter(p => p.state === "unreachable" && rows.has(`queue/${p.id}`))
      .map(p => ({ key: `peer/${p.id}`, tone: "warn", body: () => trouble({ text: "files wait for it", advice: p.reason }, named("queue", p.name)) })),
    ...group("uncollected", "queue", peers.filter(p => isUncollected(p) && !explained(p)), "has yet to fetch its files from the broker", "unless it sleeps, check its power and its link"),
    ...group("unknown", "gateways", inState("unknown"), "no report has come yet"),
    ...group("unused", "gateways", inState("unused"), "no picture yet", "check its camera, and that it has a watch"),
  ];
}

export function health(list) {
  const shown = 4, urgent = list.filter(a => a.tone === "bad").length;
  const item = a => html("div", { class: `alarm ${a.tone}`, "data-key": a.key }, a.body());
  const verdict = urgent ? ["bad", `${count(urgent, "problem")} to see to`] : list.length ? ["warn", "Working, with warnings"] : ["good", "All is well"];
  return [
    feed.trouble ? html("h2", {}, "As last heard") : html("h2", { class: verdict[0] }, verdict[1]),
    list.slice(0, shown).map(item),
    list.length > shown && html("details", {}, html("summary", {}, `${list.length - shown} more`), list.slice(shown).map(item)),
  ];
}

// totals leaves out what this node does not do.
export function totals(node) {
  const peers = all("peer");
  return [
    node.inbox?.files && ["Inbox", count(node.inbox.files, "file"), node.inbox.size],
    node.queued.files && ["Queued", count(node.queued.files, "file"), node.queued.size],
    node.offered.files && ["Offered", count(node.offered.files, "original"), `${node.offered.size}, kept until fetched`],
    node.delivered.files && ["Delivered", count(node.delivered.files, "file"), `${node.delivered.size}, sent as ${node.wire}`],
    node.allowance && ["Allowance", node.allowance.used, node.allowance.renews && `renews ${new Date(node.allowance.renews).toLocaleDateString(undefined, { dateStyle: "medium" })}`],
    node.free && ["Disk", `${node.free} free`],
    peers.length && ["Peers", `${peers.filter(p => p.state === "connected").length} connected`, `of ${peers.length}`],
  ].filter(Boolean).map(([label, figure, detail]) => html("div", { class: "card", "data-key": label },
    html("dt", {}, label), html("dd", { class: "figure" }, figure), detail && html("dd", { class: "quiet" }, detail)));
}

const heading = (name, right) => html("div", { class: "row" }, html("h3", {}, name), right);
const facts = (...pairs) => html("dl", { class: "facts" },
  pairs.filter(Boolean).map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value))));

export const gateways = () => worstFirst(all("gateway"), gatewayStates).map(g => html("article", { class: "card", "data-key": g.id },
  heading(g.name, badge(gatewayStates, g.state)),
  troublesOf(g).flatMap(t => trouble(t)),
  facts(["Last seen", g.connected ? "now" : ago(g.seen)], ["Last picture", ago(g.picture)], g.settings && ["Settings", g.settings]),
  g.version && [
    note("As reported ", g.reported ? ago(g.reported) : "at an unknown time", ":"),
    facts(["Queued", count(g.queued, "file")], ["Disk", `${g.free} free`], g.allowance && ["Allowance used", g.allowance], ["Version", g.version]),
  ]));

const transfer = (t, i, front) => html("li", { "data-key": t.id },
  html("div", { class: "row" }, html("span", {}, t.name, html("span", { class: "quiet" }, ` ${t.size}${t.urgent ? ", urgent" : ""}`)), badge(transferStates, t.state)),
  t.state === "sending" && html("progress", { value: t.percent ?? 0, max: 100, "aria-label": "Progress" }),
  t.cause && t.cause !== front[i - 1]?.cause && note(...sentence(capital(t.cause))));

export const queue = () => worstFirst(all("queue"), transferStates, q => q.front[0].state).map(q => html("article", { class: "card", "data-key": q.id },
  heading(`To ${q.name}`, html("span", {}, `${count(q.files, "file")}, ${q.size}`)),
  html("ul", { class: "transfers" }, q.front.map(transfer)),
  q.files > q.front.length && note(`And ${(q.files - q.front.length).toLocaleString("en")} more, which `, html("code", {}, "edgectl queue"), " lists.")));

// A peer's audits are fetched while its card is open, and again when it has had another.
const opened = new Map();
function details(p, redraw) {
  const entry = opened.get(p.id), version = `${p.delivered} ${p.points} ${p.state}`;
  if (entry && entry.version !== version) {
    entry.version = version;
    get(`peer/${p.id}`).then(answer => { entry.answer = answer; redraw(); }, () => { entry.version = ""; });
  }
  if (!entry?.answer) return [];
  const { audits, accusations } = entry.answer;
  return [
    note("ID ", html("code", {}, p.id)),
    accusations.map(a => note(`${a.accuser} has evicted it: ${a.reason}`)),
    audits.length ? chart(audits) : note("No receipt of its has been checked yet."),
  ].flat();
}

export const peers = redraw => worstFirst(all("peer"), peerStates).map(p => {
  const more = html("details", {}, html("summary", {}, "Receipts"), details(p, redraw));
  more.ontoggle = () => {
    if (more.open) opened.set(p.id, {});
    else opened.delete(p.id);
    redraw();
  };
  return html("article", { class: "card", "data-key": p.id },
    heading(p.name, badge(peerStates, p.state)),
    p.reason && note(...sentence(capital(p.reason))),
    facts(["Last seen", ["connected", "cloned"].includes(p.state) ? "now" : ago(p.seen)], ["Traffic", `${p.in} in, ${p.out} out`],
      p.points && ["False receipts", `${count(p.points, "point")}; 6 evict`]),
    more);
});
