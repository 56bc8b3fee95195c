// Arrivals and previews, a page at a time.

import * as address from "./address.js";
import { byId, count, get, html, isShortcut, keepFocus, note, rest, show, size } from "./dom.js";
import * as folders from "./folders.js";
import { all, feed } from "./live.js";
import { changeWords, clockOf, loadMissed, offerNote, offerWords, thumbnail } from "./pictures.js";
import * as selection from "./selection.js";
import * as viewer from "./viewer.js";

const list = byId("files"), filters = [...byId("filters").querySelectorAll("[name]")];

// view is a listing, a page of it, and the version of the daemon's files when that was fetched.
let view = {};
let landing; // finds the file that gets the focus on the next page to be shown

const files = () => view.page?.files ?? [];
const tiles = () => [...list.querySelectorAll(".tile")];
const indexOf = node => [...list.children].indexOf(node.closest("#files > li"));

export function draw(listing, version) {
  show(byId("arriving"), all("arriving").map(arriving));
  const query = address.query({ ...listing, ...address.cursor() }).toString();
  if (query !== view.query) {
    view.request?.abort();
    view = { listing, query, request: new AbortController(), landing };
    landing = undefined;
    list.setAttribute("aria-busy", "true");
    drawFilters();
    selection.draw(listing, []);
  }
  folders.draw(listing, files());
  if (feed.trouble) return;
  loadMissed();
  view.wanted = version;
  refresh(view);
}

function drawFilters() {
  const { listing } = view, previews = listing.tab === "previews";
  byId("order").querySelector("[value=arrived]").hidden = previews;
  for (const field of filters) {
    const value = previews && listing[field.name] === "arrived" ? "" : listing[field.name] ?? "";
    if (field.value !== value) field.value = value; // which would disturb a date that is being typed
    field.parentElement.hidden = field.name !== "order" && listing.order === "arrived" && !previews;
  }
}

// Nothing moves behind an open picture.
async function refresh(v) {
  if (v.loading || v.version === v.wanted || v.page && address.read().open) return;
  const version = v.wanted, began = performance.now();
  v.loading = true;
  try {
    Object.assign(v, { page: await get(`files?${v.query}`, { signal: v.request.signal }), version });
    if (v === view) drawPage();
    await rest(began);
    v.loading = false;
    if (v === view) refresh(v);
  } catch (error) {
    v.loading = false;
    if (v === view) show(byId("notice"), [`The files cannot be listed: ${error.message}`]);
  }
}

// turns returns the addresses of the pages around this one.
function turns() {
  const { listing, page: { previous, next } } = view;
  return {
    First: previous && listing,
    Previous: previous && { ...listing, before: files()[0]?.place ?? "" },
    Next: next && { ...listing, after: files().at(-1)?.place },
    Last: next && { ...listing, before: "" },
  };
}

function notice() {
  const { listing: { tab, order, show, from, until, in: folder }, page: { previous, next } } = view;
  if (order === "change") return files().length ? "Only pictures that came with a preview have a score." : "No picture here has a score that matches.";
  if (files().length) return order === "arrived" && tab !== "previews" && "Previews are left out in this order.";
  if (previous || next) return "There is nothing on this page.";
  if (show || from || until) return "Nothing here matches.";
  return tab === "previews" ? "No original waits to be fetched." : folder ? "This folder is empty." : "Nothing has arrived yet.";
}

function drawPage() {
  const at = indexOf(document.activeElement), page = view.page;
  keepFocus(() => {
    selection.draw(view.listing, files());
    if (!page) return;
    show(list, files().map(tile));
    list.removeAttribute("aria-busy");
    list.querySelectorAll("input").forEach(box => { box.checked = box.defaultChecked; });
    show(byId("notice"), [notice()]);
    for (const id of ["pager", "pager-below"]) {
      show(byId(id), Object.entries(turns()).map(([name, to]) => html("a", { class: "button", href: to && address.link(to), tabindex: !to && -1 }, name)));
      byId(id).hidden = !page.previous && !page.next;
    }
  }, () => tiles()[Math.min(at, files().length - 1)] ?? tiles().find(isInView) ?? folders.here());
  folders.draw(view.listing, files());
  if (page && view.landing) {
    (tiles()[Math.max(view.landing(files()), 0)] ?? folders.here()).focus();
    delete view.landing;
  }
}

const isInView = node => node.getBoundingClientRect().top >= 0;

function tile(file) {
  const cut = file.path.lastIndexOf("/"), folder = file.path.slice(0, cut);
  // An original keeps its preview's key, and so its place and the focus.
  return html("li", { class: `card ${file.offer ? `partial ${file.offer}` : ""}`, "data-key": file.was ?? file.id },
    html("a", { class: "tile", href: `#${view.query}&open=${file.id}` },
      thumbnail(`${file.offer ? "preview" : "thumbnail"}/${file.id}`, "no picture", file),
      html("h3", {}, file.path.slice(cut + 1)),
      note(folder !== view.listing.in && folder),
      html("p", { class: "quiet row" }, html("span", {}, clockOf(file)), changeWords(file)),
      note(file.pages && count(file.pages, "page")),
      !file.offer && note(size(file.bytes), file.lossy && html("span", { class: "badge warn" }, "lossy"))),
    file.offer && html("div", { class: "choice" },
      html("label", {}, html("input", { type: "checkbox", checked: selection.has(file) && "", "aria-label": `Select ${file.path}` })),
      html("button", { "aria-disabled": !selection.canFetch(file) && "true", title: offerNote(file) }, offerWords(file))));
}

const arriving = file => html("li", { class: "card partial", "data-key": file.id }, html("div", { class: "tile" },
  file.picture ? thumbnail(`arriving/${file.id}`, "no picture yet") : html("div", { class: "picture" }, "no picture yet"),
  html("h3", {}, file.name), note(`${file.size} from ${file.peer}`), note("arriving, not yet verified")));

function turn(to, land, options) {
  landing = land;
  address.go(to, options);
}

// move gives a file the focus. Past either end it turns the page.
function move(index) {
  const to = turns()[index < 0 ? "Previous" : "Next"];
  if (files()[index]) tiles()[index].focus();
  else if (to) turn(to, page => index < 0 ? page.length - 1 : 0);
}

// returnTo gives the focus to the picture that was open, on whichever page that is.
function returnTo(file, previous) {
  const find = page => page.findIndex(({ id }) => id === file?.id || id === file?.was), index = find(files());
  if (byId("gallery").hidden) return;
  if (index >= 0) tiles()[index].focus();
  else if (address.query({ ...view.listing, after: previous?.place }).toString() !== view.query && file) turn({ ...view.listing, after: previous?.place }, find, { replace: true });
  else if (view.page) (tiles()[0] ?? folders.here()).focus();
  else view.landing = find;
}

selection.start(() => {
  drawPage();
  viewer.redraw();
});
viewer.start(returnTo);

list.onclick = event => {
  const file = files()[indexOf(event.target)];
  if (event.target.matches("input") && file) selection.toggle(file, event.shiftKey);
  if (event.target.closest("button") && file) selection.fetchOriginals([file]);
  if (!event.target.closest(".tile") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (file && event.shiftKey) selection.toggle(file, true);
  else if (file) viewer.open(file);
};

addEventListener("keydown", event => {
  if (byId("gallery").hidden || event.defaultPrevented || event.target.closest("dialog") || !isShortcut(event)) return;
  const index = indexOf(event.target), file = files()[index], shown = tiles();
  const columns = shown.filter(node => node.offsetTop === shown[0].offsetTop).length;
  const step = by => view.page && (() => {
    if (event.shiftKey && file) selection.add(files().slice(Math.max(Math.min(index, index + by), 0), Math.max(index, index + by) + 1));
    move(file ? index + by : Math.max(shown.findIndex(isInView), 0));
  });
  const peer = key => () => {
    const to = byId("beside").querySelector(`[data-key="${key}"]`);
    if (to) turn(Object.fromEntries(new URLSearchParams(to.hash.slice(1))), () => 0);
  };
  const action = {
    ArrowLeft: step(-1), ArrowRight: step(1), ArrowUp: file && step(-columns), ArrowDown: file && step(columns),
    x: file && (() => selection.toggle(file)), a: () => selection.add(files()), Escape: selection.clear,
    f: () => selection.fetchOriginals(selection.chosen(file)), Delete: () => selection.discard(selection.chosen(file)),
    "[": peer("["), "]": peer("]"), "/": !byId("search").hidden && (() => byId("search").focus()),
  }[event.key === "Backspace" ? "Delete" : event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

// From the foot of a page, the next one begins at its top.
byId("pager-below").onclick = event => {
  if (event.target.href && !event.ctrlKey && !event.metaKey && !event.shiftKey) landing = () => 0;
};

// Typing a date changes it at each digit, which is not to fill the history.
byId("filters").onchange = ({ target }) => address.go({ ...view.listing, [target.name]: target.value }, { replace: target.type === "date" });
