// The inbox or the previews, a page at a time, by peer and folder.

import { byId, get, html, note, picture, show, when } from "./dom.js";
import { all, feed } from "./live.js";
import { ask, offerWords } from "./offers.js";
import { byName } from "./status.js";
import * as viewer from "./viewer.js";

const pageFiles = 48;
const cursors = ["before", "after", "until"];

// view is what is shown: a folder, a place in it, and how the inbox stood when its page was fetched.
let view = {};
let folders = {};
let turning = false; // the address changes because a step has crossed a page's end

const link = (folder, cursor = {}, tab = view.tab) => `#${new URLSearchParams({ tab, ...folder && { in: folder }, ...cursor })}`;
const previews = () => view.tab === "previews";
const within = name => view.folder ? `${view.folder}/${name}` : name;

export function moved() {
  if (!turning) viewer.close();
  turning = false;
}

export function draw(tab, place, node) {
  show(byId("arriving"), all("arriving").map(arriving));
  const folder = place.get("in") ?? "";
  const cursor = Object.fromEntries([...place].filter(([name]) => cursors.includes(name)));
  if (link(folder, cursor, tab) !== view.link) {
    view.request?.abort();
    view = { link: link(folder, cursor, tab), tab, folder, cursor, request: new AbortController(), land: view.next };
    byId("until").hidden = previews();
    if (!cursor.until) byId("day").value = "";
    byId("files").setAttribute("aria-busy", "true");
    const parts = folder ? folder.split("/") : [];
    show(byId("path"), ["All peers", ...parts].map((name, i) =>
      html("a", { href: link(parts.slice(0, i).join("/")), "aria-current": i === parts.length && "location" }, name)));
  }
  if (feed.trouble) return;
  if (folders.of !== folder || folders.tab !== tab) {
    folders = { of: folder, tab, names: new Set() };
    drawFolders();
    loadFolders(folders);
  }
  if (!view.loading) refresh(view, node);
}

// refresh fetches a page whole at first, when files have left, and when previews have changed.
// Otherwise it asks only for new files. Nothing moves behind an open picture.
async function refresh(v, node) {
  const version = previews() ? node.previews : node.inbox?.gone, whole = !v.page || version !== v.version;
  if (v.page && viewer.isOpen()) return;
  if (!whole && (previews() || node.last === v.last || v.page.newer)) return;
  v.loading = true;
  try {
    const query = new URLSearchParams({ in: v.folder, ...whole ? v.cursor : { since: v.last } });
    const page = await get(`${previews() ? "previews" : "files"}?${query}`, v.request.signal);
    if (whole) v.page = page;
    else merge(v, page);
    Object.assign(v, { last: node.last, version });
    if (v === view) drawPage();
  } catch (error) {
    if (v === view) show(byId("notice"), [`The files cannot be listed: ${error.message}`]);
  }
  v.loading = false;
}

function merge(v, news) {
  const fresh = news.files.filter(file => Number(file.id) > Number(v.page.files[0]?.id ?? 0));
  if (Object.keys(v.cursor).length) { // someone who has paged back stays there
    v.page.newer = fresh.length > 0;
    return;
  }
  const files = [...fresh, ...v.page.files];
  v.page = { files: files.slice(0, pageFiles), older: v.page.older || news.older || files.length > pageFiles };
}

// turns returns the links to the pages around this one.
function turns() {
  const { folder, page: { files, newer, older } } = view;
  return {
    Newest: newer && link(folder),
    Newer: newer && link(folder, { after: files[0]?.id ?? view.cursor.before ?? 0 }),
    Older: older && link(folder, { before: files.at(-1)?.id ?? 0 }),
    Oldest: older && link(folder, { after: 0 }),
  };
}

function drawPage() {
  const { files, newer, older } = view.page;
  show(byId("files"), files.map(tile));
  byId("files").removeAttribute("aria-busy");
  const empty = newer || older ? "There is nothing on this page." : previews() ? "No original waits to be fetched."
    : view.folder ? "This folder is empty." : "Nothing has arrived yet.";
  show(byId("notice"), [files.length ? previews() && "By peer and name, the last first. An original that has come is under Pictures." : empty]);
  for (const id of ["pager", "pager-below"]) {
    show(byId(id), Object.entries(turns()).map(([name, href]) => html("a", { class: "button", href: href || false }, name)));
    byId(id).hidden = !newer && !older;
  }
  if (!folders.next && !(previews() && view.folder)) {
    for (const file of files) {
      const rest = file.path.slice(within("").length).split("/");
      if (rest.length > 1) folders.names.add(rest[0]);
    }
    drawFolders();
  }
  if (view.land !== undefined) go(view.land < 0 ? files.length - 1 : 0);
  delete view.land;
}

async function loadFolders(f) {
  try {
    const list = await get(`${f.tab === "previews" ? "preview-peers" : "folders"}?${new URLSearchParams({ in: f.of, from: f.next ?? "" })}`);
    Object.assign(f, { names: new Set([...f.names, ...list.names]), next: list.next });
    drawFolders();
  } catch {
    delete f.of; // the next change asks again
  }
}

function drawFolders() {
  const more = html("button", {}, "More folders");
  more.onclick = () => loadFolders(folders);
  const names = [...folders.names].sort(byName);
  show(byId("folders"), [names.map(name => html("a", { class: "button", href: link(within(name)), "data-key": `/${name}` }, name)), folders.next && more]);
}

function tile(file) {
  const cut = file.path.lastIndexOf("/"), time = file.arrived ?? file.modified;
  return html("li", { "data-key": file.id },
    html("a", { class: `card tile${file.offer ? " partial" : ""}`, href: `${file.offer ? "preview" : "picture"}/${file.id}` },
      picture(`${file.offer ? "preview" : "thumbnail"}/${file.id}`, "no picture"),
      html("h3", {}, file.path.slice(cut + 1)),
      note(file.path.slice(0, cut)), note(time && when(time)),
      !file.offer && note(file.size, file.lossy && html("span", { class: "badge warn" }, "lossy"))),
    file.offer && html("button", { "aria-disabled": file.offer === "offered" ? false : "true" }, offerWords(file)),
    file.failure && html("p", { class: "badge warn", role: "alert" }, file.failure));
}

async function fetchOriginal(index) {
  const v = view, file = v.page?.files[index];
  if (file?.offer !== "offered") return;
  await ask(file);
  if (v !== view) return;
  drawPage();
  if (viewer.isOpen()) go(viewed());
}

const arriving = file => html("li", { "data-key": file.id }, html("div", { class: "card tile partial" },
  file.picture ? picture(`arriving/${file.id}`, "no picture yet") : html("div", { class: "picture" }, "no picture yet"),
  html("h3", {}, file.name), note(`${file.size} from ${file.peer}`), note("arriving, not yet verified")));

const tiles = () => [...byId("files").querySelectorAll(".tile")];

// go moves the focus to a file, and the viewer too if it is open. Past either end it turns the page.
function go(index, open = viewer.isOpen()) {
  const { files, newer, older } = view.page ?? { files: [] };
  if (files[index]) {
    view.at = files[index].id;
    if (open) viewer.open(files[index], { newer: index > 0 || newer, older: index < files.length - 1 || older });
    else tiles()[index].focus();
  } else if (files.length && turns()[index < 0 ? "Newer" : "Older"]) {
    view.next = index;
    turning = true;
    location.hash = turns()[index < 0 ? "Newer" : "Older"];
  }
}

const viewed = () => view.page?.files.findIndex(file => file.id === view.at);
viewer.start({
  step: by => go(viewed() + by),
  closed: () => tiles()[viewed()]?.focus(),
  fetch: () => fetchOriginal(viewed()),
});

byId("files").onclick = event => {
  const index = [...byId("files").children].indexOf(event.target.closest("li"));
  if (event.target.closest("button")) fetchOriginal(index);
  if (!event.target.closest(".tile")) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey || !view.page) return;
  event.preventDefault();
  go(index, true);
};

byId("files").onkeydown = event => {
  const shown = tiles(), index = shown.indexOf(event.target);
  const columns = shown.filter(node => node.offsetTop === shown[0].offsetTop).length;
  const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!by || index < 0 || event.altKey || event.metaKey) return;
  event.preventDefault();
  go(index + by);
};

byId("pager-below").onclick = () => byId("path").scrollIntoView();

byId("day").onchange = ({ target }) => {
  const end = new Date(`${target.value}T24:00`).getTime();
  if (end > 0 || !target.value) location.hash = link(view.folder, target.value ? { until: end } : {});
};
