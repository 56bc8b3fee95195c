// Zooms and moves the open picture. The zoom is against the size that fits, and the place is
// in shares of the picture. So both hold for the next picture, and for a preview's original.

import { byId, show } from "./dom.js";

const stage = byId("stage"), frame = byId("frame");
const mostZoom = 64, closeUp = 3, swipePixels = 50, tapPixels = 6;

let image, change, zoom = 1, centre = [.5, .5];

const clamp = (v, low, high) => Math.min(Math.max(v, low), high);
const room = () => [stage.clientWidth, stage.clientHeight];
const fit = () => Math.min(stage.clientWidth / image.naturalWidth, stage.clientHeight / image.naturalHeight);
const extent = () => [image.naturalWidth, image.naturalHeight].map(n => n * fit() * zoom);

// shownCentre leaves no gap at an edge. centre stays as it is, for a next picture of another shape.
const shownCentre = () => extent().map((length, axis) => {
  const half = Math.min(room()[axis] / length / 2, .5);
  return clamp(centre[axis], half, 1 - half);
});

function lay() {
  stage.classList.toggle("zoomed", zoom > 1);
  show(byId("zoom"), [zoom === 1 ? "Actual size" : "Fit"]);
  if (!image || !stage.clientHeight) return;
  const [width, height] = extent(), [left, top] = shownCentre().map((share, axis) => room()[axis] / 2 - share * extent()[axis]);
  for (const [name, pixels] of Object.entries({ width, height, left, top })) frame.style[name] = `${pixels}px`;
}

// put shows an image that is decoded, so that there is no moment without a picture.
export function put(next, outline, itsChange) {
  if (next === image) return;
  [image, change] = [next, itsChange];
  frame.replaceChildren(image ?? "", outline ?? "");
  lay();
}

export function clear() {
  [zoom, centre] = [1, [.5, .5]];
  put();
}

function move(by) {
  if (!image) return;
  centre = shownCentre().map((share, axis) => share + by[axis] / extent()[axis]);
  lay();
}

// zoomTo keeps a point of the window where it is. Without one, the way in from the whole picture leads to what has changed.
function zoomTo(next, point) {
  if (!image) return;
  const box = stage.getBoundingClientRect(), off = point ? [point[0] - box.x - box.width / 2, point[1] - box.y - box.height / 2] : [0, 0];
  centre = shownCentre().map((share, axis) => share + off[axis] / extent()[axis] * (1 - zoom / next));
  if (!point && zoom === 1 && change?.width) centre = [(change.x ?? 0) + change.width / 2, (change.y ?? 0) + change.height / 2];
  zoom = next;
  lay();
}

const zoomBy = (factor, point) => zoomTo(zoom * factor < 1.001 ? 1 : Math.min(zoom * factor, mostZoom), point);

// press reports whether a key was for the stage.
export function press({ key, shiftKey }) {
  const way = { ArrowUp: [0, -1], ArrowDown: [0, 1], ...shiftKey && { ArrowLeft: [-1, 0], ArrowRight: [1, 0] } }[key];
  const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[key];
  if (way) move(way.map((sign, axis) => sign * room()[axis] / 5));
  if (factor) zoomBy(factor);
  return Boolean(way || factor);
}

// A drag moves a zoomed picture, and else steps to another. Two fingers zoom, and so does a tap.
function followPointers(step) {
  const pointers = new Map(), at = event => [event.clientX, event.clientY];
  const apart = ([a, b]) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  let began, moved;
  stage.onpointerdown = event => {
    if (event.button) return;
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, at(event));
    [began, moved] = [pointers.size === 1 && at(event), false];
  };
  stage.onpointermove = event => {
    const was = pointers.get(event.pointerId), before = [...pointers.values()];
    if (!was) return;
    const now = [...pointers.set(event.pointerId, at(event)).values()];
    moved ||= !began || apart([began, at(event)]) > tapPixels;
    if (now.length === 2 && apart(before)) zoomBy(apart(now) / apart(before), before[0].map((v, axis) => (v + before[1][axis]) / 2));
    if (moved) move(was.map((v, axis) => (v - at(event)[axis]) / now.length));
  };
  stage.onpointerup = stage.onpointercancel = event => {
    if (!pointers.delete(event.pointerId) || !began || event.type !== "pointerup") return;
    const [across, down] = at(event).map((v, axis) => v - began[axis]);
    if (!moved) zoomTo(zoom === 1 ? closeUp : 1, at(event));
    else if (zoom <= 1 && Math.abs(across) > Math.max(swipePixels, Math.abs(down))) step(across < 0);
  };
  stage.onwheel = event => {
    event.preventDefault();
    zoomBy(Math.exp(-clamp(event.deltaY, -100, 100) / 300), at(event));
  };
}

export function start(step) {
  followPointers(step);
  byId("zoom").onclick = () => image && zoomTo(zoom === 1 ? 1 / fit() : 1);
  new ResizeObserver(lay).observe(stage);
}
