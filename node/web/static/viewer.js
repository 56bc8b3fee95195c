// Shows one file's picture over the gallery.

import { byId, html, note, show, when } from "./dom.js";
import { offerWords } from "./offers.js";

const dialog = byId("viewer"), stage = byId("stage");

export const isOpen = () => dialog.open;
export const close = () => dialog.close();

export function open(file, { newer, older }) {
  byId("newer").setAttribute("aria-disabled", !newer);
  byId("older").setAttribute("aria-disabled", !older);
  byId("download").href = `download/${file.id}`;
  byId("download").hidden = Boolean(file.offer);
  byId("fetch").hidden = !file.offer;
  byId("fetch").setAttribute("aria-disabled", file.offer !== "offered");
  show(byId("fetch"), [offerWords(file)]);
  const caption = pixels => show(byId("caption"), [
    html("h2", { id: "title" }, file.path),
    note([
      file.offer ? "a preview" : file.size, pixels, file.arrived && `arrived ${when(file.arrived)}`,
      file.modified && `file dated ${when(file.modified)}`, file.lossy && "a lossy copy of the original",
    ].filter(Boolean).join(" · ")),
    note(Object.entries(file.tags ?? {}).map(([key, value]) => `${key}: ${value}`).join(" · ")),
    file.failure && html("p", { class: "warn", role: "alert" }, file.failure),
  ]);
  caption();
  if (!dialog.open) dialog.showModal();

  // The daemon draws what the browser turns out not to know.
  const sources = file.offer ? [`preview/${file.id}`] : [`picture/${file.id}`, `picture/${file.id}?drawn`];
  const image = html("img", { src: sources.shift(), alt: file.path });
  const waiting = html("p", {}, "Loading…");
  image.onload = () => {
    waiting.remove();
    caption(`${image.naturalWidth} × ${image.naturalHeight}`);
  };
  image.onerror = () => {
    if (sources.length) image.src = sources.shift();
    else stage.replaceChildren(html("p", {}, "There is no picture of this file."));
  };
  image.onclick = () => zoom();
  clear();
  zoom(false);
  stage.append(waiting, image);
}

function clear() {
  for (const image of stage.querySelectorAll("img")) {
    image.onload = image.onerror = null;
    image.removeAttribute("src"); // ends its request
  }
  stage.replaceChildren();
}

function zoom(on) {
  byId("zoom").setAttribute("aria-pressed", stage.classList.toggle("actual", on));
  if (on === undefined) stage.focus();
}

export function start({ step, closed, fetch }) {
  byId("fetch").onclick = fetch;
  byId("newer").onclick = () => step(-1);
  byId("older").onclick = () => step(1);
  byId("zoom").onclick = () => zoom();
  byId("close").onclick = close;
  dialog.onclose = () => {
    if (dialog.open) return; // the event comes late, and another picture has been opened
    clear();
    closed();
  };
  dialog.onkeydown = event => {
    const arrows = !stage.classList.contains("actual"); // at actual size they scroll
    const button = { z: "zoom", d: "download", f: "fetch", ...arrows && { ArrowLeft: "newer", ArrowRight: "older" } }[event.key];
    if (!button || byId(button).hidden || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    byId(button).click();
  };
}
