// Shows the picture that the address names over the gallery, and steps through its listing.

import * as address from "./address.js";
import { byId, count, enable, get, html, isShortcut, keepFocus, note, rest, show, size, when } from "./dom.js";
import { feed } from "./live.js";
import { changeWords, load, offerNote, offerWords, region, takenWords } from "./pictures.js";
import * as selection from "./selection.js";
import * as stage from "./stage.js";

const dialog = byId("viewer");

// near is the open file, which is null if it has gone, and its neighbours with the nearest first.
// It is undefined while no picture is open.
let near;
let wanted = {}; // the listing and the version of the daemon's files that near is to be of
let forward = true, leaving = false, closed;
const pictures = new Map(); // by ID: of the open file, and those that are loaded ahead

const nothingNear = id => ({ id, previous: [], next: [] });

export function open(file) {
  near = { ...nothingNear(file.id), file, place: file.place };
  address.go({ ...address.read(), open: file.id });
}

function step(ahead) {
  const [front, back] = ahead ? ["next", "previous"] : ["previous", "next"], [file, ...beyond] = near[front];
  if (leaving) return;
  if (!file) {
    if (!near.known) near.step = ahead; // it is taken once the neighbours are known
    return;
  }
  forward = ahead;
  near = { id: file.id, file, place: file.place, [front]: beyond, [back]: [near.file, ...near[back]].filter(Boolean) };
  address.go({ ...address.read(), open: file.id }, { replace: true });
}

function leave() {
  if (!leaving && address.read().open) history.back();
  leaving = true;
}

export function draw(listing, version) {
  const id = address.read().open;
  if (!id) {
    leaving = false;
    if (near) close();
    return;
  }
  if (near?.id !== id) near = nothingNear(id);
  wanted = { listing, version };
  if (!dialog.open && !leaving) dialog.showModal();
  if (!feed.trouble) {
    for (const [key, p] of pictures) if (p.error && p.error.status !== 404) pictures.delete(key); // to try again
    refresh(near);
  }
  redraw();
}

function close() {
  const { file, previous, next } = near;
  near = undefined;
  keepOnly([]);
  stage.clear();
  dialog.close();
  closed(file ?? next[0], previous[0]);
}

async function refresh(n) {
  const { listing, version } = wanted, began = performance.now();
  if (n.loading || n.version === version) return;
  n.loading = true;
  try {
    Object.assign(n, await get(`around/${encodeURIComponent(n.id)}?${address.query({ ...listing, place: n.place })}`), { version, known: true, error: "" });
    n.place = n.file?.place ?? n.place;
    selection.refresh([n.file, ...n.previous, ...n.next].filter(Boolean));
  } catch (error) {
    n.error = error.message;
  }
  redraw();
  if (n === near && n.known && n.step !== undefined) step(n.step);
  delete n.step;
  await rest(began);
  n.loading = false;
  if (n === near && !n.error) refresh(n);
}

// pictureOf starts to load a file's picture, unless that has been done.
function pictureOf(file) {
  if (!pictures.has(file.id)) {
    const p = { request: new AbortController() };
    // The daemon draws what the browser turns out not to know.
    const sources = file.offer ? [`preview/${file.id}`] : [`picture/${file.id}`, `picture/${file.id}?drawn`];
    load(sources, html("img", { alt: file.path, decoding: "sync" }), p.request.signal)
      .then(image => image.decode().catch(() => {}).then(() => { p.image = image; }), error => { p.error = error; })
      .then(redraw);
    if (!file.offer) get(`pages/${file.id}`, { signal: p.request.signal }).then(pages => { p.pages = pages; redraw(); }, () => {});
    pictures.set(file.id, p);
  }
  return pictures.get(file.id);
}

function keepOnly(files) {
  for (const [id, p] of pictures) {
    if (files.some(file => file?.id === id)) continue;
    if (!p.image) p.request.abort();
    pictures.delete(id);
  }
}

export function redraw() {
  if (!near) return;
  const { file, previous, next } = near, [ahead, behind] = forward ? [next, previous] : [previous, next];
  const soon = [ahead[0], ahead[1], behind[0]].filter(Boolean), p = file ? pictureOf(file) : {};
  keepOnly([file, ...soon]);
  // One at a time, and the open one first: the link may be slow.
  if (p.image || p.error) soon.every(other => pictureOf(other).image || pictureOf(other).error);

  const failure = file === null ? "This file is no longer here."
    : p.error ? (p.error.status === 404 ? p.error.message : `The picture cannot be loaded just now: ${p.error.message}`)
      : !file && near.error && `The picture cannot be loaded just now: ${near.error}`;
  if (p.image) stage.put(p.image, region(file, p.image), file.change);
  else if (failure) stage.put();
  byId("stage").setAttribute("aria-busy", !p.image && !failure);
  show(byId("message"), [failure || !p.image && "Loading…"]);
  keepFocus(() => drawControls(file, p), () => byId("stage"));
}

function drawControls(file, { image, pages = file?.pages }) {
  const line = (...parts) => note(...parts.filter(Boolean).flatMap(part => [" · ", part]).slice(1));
  show(byId("caption"), [html("h2", { id: "title" }, file?.path), file && [
    line(takenWords(file), changeWords(file), pages > 1 && html("b", { class: "warn" }, `the first of ${count(pages, "page")}; ${file.offer ? "fetch" : "download"} the file for the rest`)),
    line(file.offer ? "a preview" : size(file.bytes), image && `${image.naturalWidth} × ${image.naturalHeight}`, offerNote(file),
      file.arrived && `arrived ${when(file.arrived)}`, file.lossy && "a lossy copy of the original",
      ...Object.entries(file.tags ?? {}).map(([key, value]) => `${key}: ${value}`)),
    near.failure && html("p", { class: "warn", role: "alert" }, near.failure),
  ]]);
  enable(byId("previous"), near.previous.length || !near.known);
  enable(byId("next"), near.next.length || !near.known);
  byId("region").hidden = !file?.change;
  byId("download").hidden = !file || Boolean(file.offer);
  for (const id of ["select", "fetch", "discard"]) byId(id).hidden = !file?.offer;
  if (!file) return;
  byId("download").href = `download/${file.id}`;
  byId("select").setAttribute("aria-pressed", selection.has(file));
  show(byId("select"), [selection.has(file) ? "✓ Selected" : "Select"]);
  show(byId("fetch"), [offerWords(file, "Fetch original")]);
  enable(byId("fetch"), selection.canFetch(file));
  enable(byId("select"), selection.canDiscard(file));
  enable(byId("discard"), selection.canDiscard(file));
}

async function decide(act) {
  const n = near;
  n.failure = await act([n.file]);
  redraw();
}

const buttonKeys = { ArrowLeft: "previous", ArrowRight: "next", Escape: "close", z: "zoom", r: "region", d: "download", x: "select", f: "fetch", Delete: "discard", Backspace: "discard" };

export function start(whenClosed) {
  closed = whenClosed;
  stage.start(step);
  byId("previous").onclick = () => step(false);
  byId("next").onclick = () => step(true);
  byId("region").onclick = ({ target }) => target.setAttribute("aria-pressed", target.ariaPressed === "false");
  byId("select").onclick = () => selection.toggle(near.file);
  byId("fetch").onclick = () => decide(selection.fetchOriginals);
  byId("discard").onclick = () => decide(selection.discard);
  byId("close").onclick = leave;
  dialog.onclose = () => near && !dialog.open && leave(); // as by a phone's Back gesture
  dialog.onkeydown = event => {
    if (!isShortcut(event)) return;
    const button = byId(buttonKeys[event.key]);
    if (stage.press(event)) event.preventDefault();
    else if (button && !button.hidden) {
      event.preventDefault();
      button.click();
    }
  };
}
