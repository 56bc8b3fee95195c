// Follows the daemon's stream of changes, and knows when its figures are old.

const silenceMillis = 12_000; // three heartbeats
const firstRetryMillis = 250, lastRetryMillis = 4000;

export const rows = new Map();
// now is the daemon's clock at its last message. trouble is why the rows are not current, if so.
export const feed = { now: 0, heard: 0, trouble: "connecting" };

// all returns the rows of one kind, each with its id.
export const all = kind => [...rows].filter(([key]) => key.startsWith(`${kind}/`)).map(([key, row]) => ({ ...row, id: key.slice(kind.length + 1) }));

export function follow(changed) {
  let connection, started, retry = firstRetryMillis;
  function fail(trouble) {
    feed.trouble = trouble;
    changed();
  }

  async function read() {
    connection = new AbortController();
    started = Date.now();
    const response = await fetch("changes", { signal: connection.signal });
    if (response.status === 403) return "restarted";
    if (!response.ok) return "silent";
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", first = true; ;) {
      const { value, done } = await reader.read();
      if (done) return "silent";
      started = Date.now();
      const lines = (rest + value).split("\n");
      rest = lines.pop();
      for (const change of lines.map(line => JSON.parse(line))) {
        if (first) rows.clear();
        first = false;
        retry = firstRetryMillis;
        for (const [key, row] of Object.entries(change.set ?? {})) rows.set(key, row);
        for (const key of change.drop ?? []) rows.delete(key);
        Object.assign(feed, { now: change.now, heard: Date.now(), trouble: "" });
      }
      if (lines.length) changed();
    }
  }

  // A hidden tab asks for nothing: the link may be metered.
  async function connect() {
    if (document.hidden || connection) return;
    const trouble = await read().catch(() => "silent");
    connection.abort();
    connection = null;
    fail(document.hidden ? "connecting" : trouble);
    if (trouble !== "restarted") setTimeout(connect, retry);
    retry = Math.min(2 * retry, lastRetryMillis);
  }
  document.addEventListener("visibilitychange", () => document.hidden ? connection?.abort() : connect());
  setInterval(() => Date.now() - started > silenceMillis && connection?.abort(), 250);
  connect();
}
