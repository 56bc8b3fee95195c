// The way to a peer or a folder: where we are, what is in it, and the peers on either side.

import * as address from "./address.js";
import { byId, get, html, keepFocus, show } from "./dom.js";
import { all, feed } from "./live.js";
import { byName } from "./status.js";

const searchFrom = 12; // so many names

let listing, folders = {};

const link = folder => address.link({ ...listing, in: folder });
const within = name => listing.in ? `${listing.in}/${name}` : name;
export const here = () => byId("path").lastElementChild;

// draw also learns folders from a page of files, which may have made new ones.
export function draw(shown, files) {
  listing = shown;
  const key = address.query({ tab: listing.tab, in: listing.in }).toString();
  if (folders.key !== key) {
    folders = { key, names: new Set() };
    byId("search").value = "";
  }
  if (!folders.asked && !feed.trouble) load(folders);
  for (const file of files) {
    const rest = file.path.slice(within("").length).split("/");
    if (rest.length > 1 && file.path.startsWith(within(""))) folders.names.add(rest[0]); // a peer may have had another name
  }
  keepFocus(() => {
    drawPath();
    drawFolders();
  }, here);
}

async function load(f) {
  f.asked = true;
  try {
    const list = await get(`folders?${f.key}&${address.query({ from: f.next })}`);
    Object.assign(f, { names: new Set([...f.names, ...list.names]), next: list.next });
    keepFocus(drawFolders, here);
  } catch {
    f.asked = false; // the next change asks again
  }
}

function drawPath() {
  const parts = listing.in?.split("/") ?? [];
  show(byId("path"), ["All peers", ...parts].map((name, i) =>
    html("a", { href: link(parts.slice(0, i).join("/")), "aria-current": i === parts.length && "location" }, name)));
  const peers = parts.length ? all("peer").map(peer => peer.name).sort(byName) : [];
  const before = peers.findLast(name => byName(name, parts[0]) < 0), after = peers.find(name => byName(name, parts[0]) > 0);
  const beside = (key, name, words) => name && html("a", { class: "button", href: link(name), "data-key": key, "aria-keyshortcuts": key }, words);
  show(byId("beside"), [beside("[", before, `‹ ${before}`), beside("]", after, `${after} ›`)]);
}

function drawFolders() {
  const more = html("button", {}, "More folders"), wanted = byId("search").value.toLowerCase();
  more.onclick = () => load(folders);
  const names = [...folders.names].filter(name => name.toLowerCase().includes(wanted)).sort(byName);
  show(byId("folders"), [names.map(name => html("a", { class: "button", href: link(within(name)), "data-key": `/${name}` }, name)), folders.next && more]);
  byId("search").hidden = folders.names.size < searchFrom;
}

byId("search").oninput = drawFolders;
byId("search").onkeydown = event => {
  if (event.key === "Enter") byId("folders").querySelector("a")?.click();
};
