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

// picture is an image that gives way to a text if it cannot be had.
export function picture(source, instead) {
  const box = html("div", { class: "picture", "data-key": source, "data-keep": "" }, html("img", { loading: "lazy", src: source, alt: "" }));
  box.firstChild.onerror = () => box.replaceChildren(instead);
  return box;
}

// sentence sets a message from the daemon, whose commands stand between backticks.
export const sentence = text => text.split("`").map((part, i) => i % 2 ? html("code", {}, part) : part);
export const note = (...text) => text.some(Boolean) && html("p", { class: "quiet" }, ...text);
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const when = millis => Math.abs(millis) < 8e15 ? dates.format(millis) : "an impossible time";

export async function get(url, signal) {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
