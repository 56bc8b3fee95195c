// Names come from peers. They enter the page only as text nodes, never as markup.

export const byId = id => document.getElementById(id);

// Direction marks could make one name look like another.
const visible = text => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean).map(child => typeof child === "string" ? visible(child) : child));
  return node;
}
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show gives parent these children, and touches only what differs. So the selection, the focus and
// loaded pictures stay. A child with a data-key is matched by that, and the others by their order.
export function show(parent, children) {
  const keyOf = node => node.dataset?.key ?? node.nodeName;
  const old = Map.groupBy([...parent.childNodes], keyOf);
  const nodes = children.flat().filter(Boolean).map(child => {
    const fresh = typeof child === "string" ? new Text(visible(child)) : child;
    const node = old.get(keyOf(fresh))?.shift();
    if (node && !node.isEqualNode(fresh)) update(node, fresh);
    return node ?? fresh;
  });
  for (const node of [...old.values()].flat()) {
    for (const image of node.querySelectorAll?.("img") ?? []) image.removeAttribute("src"); // ends its request
    node.remove();
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, fresh) {
  if (node instanceof Text) {
    node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (!("keep" in node.dataset)) show(node, [...fresh.childNodes]);
}

// keepFocus makes a change. If that takes the focus away, it goes back, or to what instead returns.
export function keepFocus(change, instead) {
  const had = document.activeElement;
  change();
  const now = document.activeElement;
  if (had === document.body || now !== document.body && now.checkVisibility()) return;
  if (had.checkVisibility()) had.focus({ preventScroll: true });
  if (document.activeElement !== had || !had.checkVisibility()) instead()?.focus({ preventScroll: true });
}

// enable marks a button that does nothing just now. A disabled one would drop the focus.
export const enable = (button, on) => button.setAttribute("aria-disabled", !on);

// isShortcut reports whether a key is meant for the page, and not for the browser or a field.
export const isShortcut = event => !event.ctrlKey && !event.altKey && !event.metaKey && !event.target.matches("select, input:not([type=checkbox])");

// sentence sets a message from the daemon, whose commands stand between backticks.
export const sentence = text => text.split("`").map((part, i) => i % 2 ? html("code", {}, part) : part);
export const note = (...text) => text.some(Boolean) && html("p", { class: "quiet" }, ...text);
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const when = millis => Math.abs(millis) < 8e15 ? dates.format(millis) : "an impossible time";

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4), n = bytes / 1000 ** power;
  return `${n.toFixed(power && n < 10 ? 1 : 0)}\u00a0${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// ask is fetch, but fails with words for a person. Only an error with a status is the daemon's answer.
export async function ask(url, options) {
  const response = await fetch(url, options).catch(() => { throw new Error("edged does not answer."); });
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
  return response;
}
export const get = async (url, options) => (await ask(url, options)).json();

// rest waits for some times as long as a request has taken. So a busy hub does not spend itself on one open page.
export const rest = began => new Promise(resolve => setTimeout(resolve, Math.min(4 * (performance.now() - began), 3000)));
