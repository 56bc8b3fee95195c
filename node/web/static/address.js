// The address's fragment says what is shown: a tab, a listing, a page of it, and an open picture.
// For example: #tab=pictures&in=cam7&order=change&until=2026-05-01&after=PLACE&open=ID

let changed;

export const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const pick = names => Object.fromEntries(Object.entries(read()).filter(([name]) => names.includes(name)));

// listing is which files are shown and in what order, and cursor is which page of them.
export const listing = () => pick(["in", "order", "show", "from", "until"]);
export const cursor = () => pick(["after", "before"]);

// An empty "before" is the last page. Any other part that is empty is left out.
export const query = parts => new URLSearchParams(Object.entries(parts).filter(([name, value]) => value || name === "before" && value === ""));
export const link = parts => `#${query(parts)}`;

export function go(parts, { replace } = {}) {
  if (replace) history.replaceState(history.state, "", link(parts));
  else history.pushState(parts.open ? "opened" : null, "", link(parts));
  changed();
}

// An open picture always has its gallery before it in the history, so that Back closes it.
function putGalleryBehind() {
  const parts = read();
  if (!parts.open || history.state === "opened") return;
  history.replaceState(null, "", link({ ...parts, open: "" }));
  history.pushState("opened", "", link(parts));
}

export function follow(draw) {
  changed = draw;
  history.scrollRestoration = "manual"; // or closing a picture would scroll away from its tile
  putGalleryBehind();
  addEventListener("popstate", () => {
    putGalleryBehind();
    draw();
  });
}
