// Draws the whole page, whenever the address or the daemon's rows change.

import * as address from "./address.js";
import { byId, html, keepFocus, sentence, show, when } from "./dom.js";
import * as gallery from "./gallery.js";
import { all, feed, follow, rows } from "./live.js";
import * as status from "./status.js";
import * as viewer from "./viewer.js";

const sections = { gateways: status.gateways, queue: status.queue, peers: () => status.peers(redraw) };
let home; // the tab for an address that names none

function drawStaleness() {
  const since = feed.heard ? ` What is shown is from ${when(feed.heard)}.` : "";
  const text = {
    silent: `edged does not answer.${since} Check your link or SSH tunnel to its machine. There, \`edgectl status\` shows whether it runs, and \`sudo systemctl restart edged\` ends a hang.`,
    restarted: `edged has restarted, and this link is no longer valid: \`edgectl status\` prints the new one.${since}`,
  }[feed.trouble];
  show(byId("stale"), text ? sentence(text) : []);
  byId("stale").hidden = !text;
  document.body.classList.toggle("stale", feed.trouble !== "");
}

function draw() {
  drawStaleness();
  const node = rows.get("node/");
  if (!node) return;
  const alarms = status.alarms(), urgent = alarms.filter(a => a.tone === "bad").length;
  // A hidden tab is "connecting", and keeps the count that it last had.
  const mark = feed.trouble && feed.trouble !== "connecting" ? "(no answer) " : urgent ? `(${urgent}) ` : "";
  document.title = `${mark}${node.name} · edged`;
  show(byId("name"), [node.name]);
  show(byId("id"), [node.id]);
  show(byId("health"), status.health(alarms));
  show(byId("totals"), status.totals(node));

  home ??= !node.last && !node.previews && (node.queued.files || node.delivered.files) ? "queue" : "pictures";
  const wanted = address.read().tab ?? home;
  const tabs = {
    pictures: "Pictures", ...(node.previews || wanted === "previews") && { previews: "Previews" },
    ...all("gateway").length && { gateways: "Gateways" }, queue: "Queue", peers: "Peers",
  };
  const tab = Object.hasOwn(tabs, wanted) ? wanted : home;
  const link = id => address.link({ ...!(id in sections) && address.listing(), tab: id });
  show(byId("tabs"), Object.entries(tabs).map(([id, name]) => html("a", { href: link(id), "data-key": id, "aria-current": id === tab && "page" }, name)));
  for (const id of Object.keys(sections)) byId(id).hidden = id !== tab;
  byId("gallery").hidden = tab in sections;
  if (tab in sections) show(byId(tab), sections[tab]());
  else gallery.draw({ ...address.listing(), tab }, version(node));
  viewer.draw({ ...address.listing(), tab }, version(node));
}

// version changes when a file or a preview has come or gone, or has a new state.
const version = node => [node.last, node.inbox?.gone, node.previews].join();

const redraw = () => keepFocus(draw, () => byId("tabs").querySelector("[aria-current]"));
address.follow(redraw);
follow(redraw);
