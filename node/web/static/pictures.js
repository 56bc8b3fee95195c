// Loads pictures, and says in words what is known of a file.

import { ask, html, size, svg } from "./dom.js";

// load returns the first of some sources that the browser can show, decoded. It fails with
// a status of 404 if there is no picture, and with another or none if edged cannot tell.
export async function load(sources, image = new Image(), signal) {
  signal?.addEventListener("abort", () => image.removeAttribute("src")); // ends its request
  const shows = source => new Promise(resolve => {
    image.onload = image.onerror = event => resolve(event.type === "load");
    image.src = source;
  });
  for (const source of sources) {
    if (await shows(source)) return image;
  }
  // An image does not say why it has failed.
  (await ask(sources.at(-1), { signal })).body.cancel();
  if (await shows(sources.at(-1))) return image;
  await ask(sources.at(-1), { signal, method: "HEAD" });
  throw Object.assign(new Error("There is no picture of this file."), { status: 404 });
}

// region outlines what has changed. It lies over an image, and is fitted into its box in the same way.
export function region(file, image) {
  const { x = 0, y = 0, width = 0, height = 0 } = file?.change ?? {};
  if (!width || width * height > .99) return "";
  const percent = share => `${100 * share}%`;
  const line = () => svg("rect", { x: percent(x), y: percent(y), width: percent(width), height: percent(height) });
  return svg("svg", { class: `region${file.changed ? "" : " slight"}`, viewBox: `0 0 ${image.naturalWidth} ${image.naturalHeight}`, "aria-hidden": "true" }, line(), line());
}

const missed = new Map(); // the boxes of thumbnails that edged did not answer for, and how to try again

// thumbnail is a box that loads its picture once it is on the page and near the view.
export function thumbnail(source, instead, file) {
  const box = html("div", { class: "picture", "data-key": source, "data-keep": "" });
  function start() {
    const image = html("img", { loading: "lazy", alt: "" });
    box.replaceChildren(image);
    load([source], image).then(() => box.append(file?.changed ? region(file, image) : ""), error => {
      box.replaceChildren(error.status === 404 ? instead : "not loaded yet");
      if (error.status !== 404) missed.set(box, start);
    });
  }
  queueMicrotask(() => box.isConnected && start()); // show drops a box that the page has already
  return box;
}

export function loadMissed() {
  for (const [box, start] of missed) if (box.isConnected) start();
  missed.clear();
}

// A camera's time is shown as it wrote it. A Date would move it to the browser's zone.
export const clockOf = file => file.taken?.slice(0, 19).replace("T", " ");
export const takenWords = file => file.taken &&
  `${file.takenSource === "file" ? "file dated" : "taken"} ${clockOf(file)} ${file.taken.slice(19).replace("Z", "UTC")}`.trim();

// The score is rounded down, so that none below the threshold looks as if it had reached it.
export const changeWords = file => file.change &&
  html("span", { class: file.changed && "changed" }, `${file.changed ? "changed" : "unchanged"} ${(Math.floor(100 * file.change.score + 1e-9) / 100).toFixed(2)}`);

// offerWords are those of a preview's button, and offerNote is the rest.
export const offerWords = (file, fetch = "Fetch") => ({
  offered: `${fetch} (${size(file.bytes)})`, requested: "Asked for", coming: "On its way", gone: "Original is gone", discarded: "Discarded. Try to fetch?",
})[file.offer];
export const offerNote = file => ({
  requested: "the original comes when the peer is next in touch", coming: "the original comes by itself",
  gone: "the peer no longer has the original", discarded: "discarded; it goes when the peer is next in touch",
})[file.offer];
