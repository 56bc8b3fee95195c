// Asks for the original of a preview.

export const offerWords = file => ({
  offered: `Fetch original (${file.size.replace(" ", "\u00a0")})`, requested: "Asked for; comes when the peer is next in touch", gone: "The peer no longer has it",
})[file.offer];

export async function ask(file) {
  const response = await fetch(`fetch/${file.id}`, { method: "POST" }).catch(() => null);
  if (response?.ok) Object.assign(file, { offer: "requested", failure: "" });
  else file.failure = `Not asked for: ${response ? (await response.text()).trim() : "edged does not answer."}`;
}
