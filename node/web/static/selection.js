// The previews that are selected, and fetching or discarding their originals.

import * as address from "./address.js";
import { byId, count, enable, get, html, show, size } from "./dom.js";

const selected = new Map(); // by ID; it may reach over many pages
let listing = {}, page = [], outcome, last;
let changed;

export const has = file => selected.has(file.id);
export const canFetch = file => file.offer === "offered" || file.offer === "discarded"; // the peer may not have heard yet
export const canDiscard = file => Boolean(file.offer) && file.offer !== "discarded";
const undecided = file => file.offer === "offered" || file.offer === "gone";
const bytesOf = files => files.reduce((sum, file) => sum + file.bytes, 0);

// chosen is what a key acts on: the selection, or else the file that has the focus.
export const chosen = file => selected.size ? [...selected.values()] : [file].filter(Boolean);

function set(files, on) {
  for (const file of files) {
    if (on && canDiscard(file)) selected.set(file.id, file);
    else selected.delete(file.id);
  }
  outcome = undefined;
  changed();
}

// toggle selects a file or leaves it out. As a range, it does so for all on the page since the last one.
export function toggle(file, range) {
  const ends = [file, last].map(end => page.findIndex(({ id }) => id === end?.id)).sort((a, b) => a - b);
  last = file;
  set([file, ...range && ends[0] >= 0 ? page.slice(ends[0], ends[1] + 1).filter(undecided) : []], !has(file));
}
export const add = files => set(files.filter(undecided), true);
export const clear = () => set([...selected.values()], false);

// refresh takes note of what has become of some files.
export function refresh(files) {
  for (const file of files) {
    selected.delete(file.was);
    if (has(file) && canDiscard(file)) selected.set(file.id, file);
    else selected.delete(file.id);
  }
}

// A selection belongs to one listing, so that nothing is discarded that a filter hides.
export function draw(shownListing, files) {
  if (address.link(shownListing) !== address.link(listing)) {
    selected.clear();
    outcome = last = undefined;
  }
  [listing, page] = [shownListing, files];
  refresh(files);
  const all = [...selected.values()], fetchable = all.filter(canFetch);
  byId("selection").hidden = !all.length && !outcome && !files.some(undecided);
  show(byId("outcome"), [outcome?.cloneNode(true) ?? (all.length ? `${count(all.length, "preview")} selected` : "")]);
  show(byId("fetch-selected"), [`Fetch ${fetchable.length.toLocaleString("en")} (${size(bytesOf(fetchable))})`]);
  show(byId("discard-selected"), [`Discard ${all.length.toLocaleString("en")}…`]);
  enable(byId("fetch-selected"), fetchable.length);
  byId("select-page").hidden = files.filter(undecided).every(has);
  for (const id of ["select-none", "fetch-selected", "discard-selected"]) byId(id).hidden = !all.length;
}

function report(words, failed) {
  outcome = html("span", { class: failed && "warn" }, words);
  changed();
  return failed ? words : "";
}

async function selectAll() {
  const asked = address.link(listing);
  try {
    const { files, next } = await get(`undecided?${address.query(listing)}`);
    if (asked !== address.link(listing)) return;
    add(files);
    if (next) report(`${count(selected.size, "preview")} selected, which is the most at once. More match.`);
  } catch (error) {
    report(`Nothing was selected: ${error.message}`, true);
  }
}

// decide returns why it has failed, if it has.
async function decide(path, files, state, done, failed) {
  try {
    const n = await get(path, { method: "POST", body: JSON.stringify(files.map(file => file.id)) });
    for (const file of files) {
      file.offer = state;
      selected.delete(file.id);
    }
    return report(`${done} ${count(n, "original")}.`);
  } catch (error) {
    return report(`${failed}: ${error.message}`, true);
  }
}

export async function fetchOriginals(files) {
  files = files.filter(canFetch);
  if (files.length) return decide("fetch", files, "requested", "Asked for", "Not asked for");
}

export async function discard(files) {
  files = files.filter(canDiscard);
  if (files.length && await confirmed(files)) return decide("discard", files, "discarded", "Discarded", "Not discarded");
}

function confirmed(files) {
  const dialog = byId("confirm"), one = files.length === 1, these = one ? "this original" : count(files.length, "original");
  const warn = (some, ofOne, ofMany) => some.length > 0 && html("p", { class: "changed" }, one ? ofOne : `${ofMany} ${some.length.toLocaleString("en")} of them.`);
  show(byId("question"), [`Discard ${these}?`]);
  show(byId("consequence"), [
    one && files[0].path && html("p", {}, files[0].path),
    html("p", {}, html("b", {}, "This cannot be undone. "), one
      ? `The peer lets go of the original (${size(bytesOf(files))}), and may delete it. Its preview is removed here.`
      : `The peer lets go of the originals (${size(bytesOf(files))}), and may delete them. Their previews are removed here.`),
    warn(files.filter(file => file.changed), "Something has changed in this picture.", "Something has changed in"),
    warn(files.filter(file => file.pages), "It has more pages than its preview shows.", "The preview shows only the first page of"),
    warn(files.filter(file => !undecided(file)), "The original is on its way here.", "The original is on its way here for"),
  ]);
  show(byId("really"), [`Discard ${these}`]);
  dialog.showModal();
  return new Promise(resolve => {
    const answer = yes => () => {
      dialog.close();
      resolve(yes);
    };
    byId("really").onclick = answer(true);
    byId("keep").onclick = dialog.oncancel = answer(false);
  });
}

export function start(redraw) {
  changed = redraw;
  byId("select-page").onclick = () => add(page);
  byId("select-all").onclick = selectAll;
  byId("select-none").onclick = clear;
  byId("fetch-selected").onclick = () => fetchOriginals(chosen());
  byId("discard-selected").onclick = () => discard(chosen());
  addEventListener("popstate", () => byId("confirm").close()); // the question was about what has left the screen
}
