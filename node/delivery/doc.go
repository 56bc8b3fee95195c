// Package delivery carries out transfers: the sender's half, which codes, seals
// and audits, and the receiver's, which opens, rebuilds and signs. It works over
// any Link that moves messages, and leaves it to its caller what to send
// when.
//
// docs/protocol.md has the cryptography and the main rules. These are the remaining ones.
//
// # Sealing keys
//
// A receiver answers an attempt under its previous key with the current key as well, and one under
// any other key with an Abort that holds the current key. Over a relay a sender takes only a higher
// counter. So a receiver that was restored, and cannot open a relayed attempt whose counter is not
// below its own, first makes a key with a higher counter than that. It does so once an hour at
// most.
//
// A node counts the shared contexts that were made for its current key, and 256 attempts with their
// own key exchange count as one. At 5 for each sender it makes a new key. It waits for 40 while any
// sender was last seen with the previous key, and for as long as its mailbox is unread or out of
// reach.
//
// # Shared contexts
//
// A receiver stores a context if the header's signature holds, and keeps each sender's last four.
// Before a sender uses a key of the chain, it syncs a later one over it on the card, from 1 to 64
// places on, and a restart goes on from there. If that write fails, it makes a new context in
// memory alone.
//
// # Repeats and restored nodes
//
// Beside its floor, a header may name up to four settled ranges of counters, so that one stuck file
// does not make the receiver keep all later receipts. A sender takes a new epoch when its database
// is restored or rebuilt, and when a peer shows that it has seen an ID before. It keeps that epoch
// through restarts.
//
// A fingerprint is 12 bytes of an HMAC under a key of the sender's, or random bytes for a file that
// is sent with --again. The receiver keeps the challenge and the proof with it, and answers a known
// fingerprint with earlier_challenge and no samples. The sender knows its own challenges, because
// their last 16 bytes are an HMAC of the peer's ID and their first 16. A wrong earlier proof is no
// evidence, and the file then goes under a random fingerprint. Unless the header says again, the
// receiver also makes no second copy of bytes that already lie under the same name.
//
// A receiver's Mark is its count of a sender's files, with a random number for its present run. The
// sender takes as lost what other runs had after the count in a hello. Over a relay, receipts may
// come out of order. There the sign is a count that two runs have used, or a low count for a
// transfer that began after a higher one was seen. Previews that were lost in this way are sent
// again.
//
// A count may rise again before the sender sees it, and a repair may keep the count and lose a
// preview. So the receiver also states its Lineage, which a repair or a restore begins anew. If
// neither of its marks follows from the last receipt, the sender asks about each of its offers, and
// sends the missing previews again. It does the same when it finds that it was restored itself.
//
// The lineage also says at which count its last run began, and what other runs had after that is
// lost. A loss can still stay hidden if two runs in a row take files before a receipt or a hello of
// either reaches the sender.
//
// # Resuming
//
// A sender keeps a large file's frames between attempts. A receiver does not keep the frames of a
// first attempt at up to 64 KiB. After Held, the sender sends a Start that says whether its frames
// continue those held. Over a relay no answer can be awaited, so an Abort follows a header that
// asks at once.
//
// For a relayed file of over 64 KiB, the sender stores the length and hash of the frames' bytes
// that the relay has taken. If the next attempt's stream starts with those, its header gives them
// as resume, and a Start and the rest follow. The receiver first stores all that came for the
// earlier attempt, and refuses if its frames do not start with those bytes. The file then goes from
// its start. A peer that has never answered is sent such a header too, and refuses the Start if it
// lacks RESUME_UNASKED.
//
// # References
//
//   - The sender sends a source's headers in the order of coding, and the receiver lets a file wait
//     for those whose headers came before. Files of another priority, or on the other side of 256
//     KiB, travel at another pace, so they use the last reference that a receipt confirmed.
//   - Until a peer has been heard from, files name their source but are coded alone.
//   - A file of 1 MiB or more names its source only if that has had a file before.
//   - A receiver that lacks the reference refuses at the first frame if it can tell. A file that is
//     refused twice goes without a reference.
//   - A receiver that cannot keep a reference says declined beside the receipt, and the source's
//     next 255 files name none. The same happens if the sender lacks the memory or the disk for it.
//   - The audit's samples of a file that was coded against a reference are bytes of the file, or
//     its rounded samples if it is lossy. The receiver marks that in the receipt's Coding, so the
//     audit needs no reference.
//
// # Frames that wait
//
// The coded frames of a file of 256 KiB or more wait in a file without a name, under a key that is
// never stored. If the disk has no room, files of up to 4 MiB are coded in memory, and others
// travel as their own bytes.
//
// # Batches and previews
//
// The sender holds a manifest back until the batch's members are delivered or, on a relay, relayed.
//
// An original that was fetched goes under a new transfer ID, with its offer's ID. The preview and
// the original both carry the change score. A preview's JPEG has the time of taking as EXIF too,
// and the receiver reads an original's time from the file itself.
//
// # Peers that run edged 0.1
//
// Such a peer is known by a hello without an introduction, by an attempt with its own key exchange
// and neither a fingerprint nor an offer, or by an Abort that does not name the attempt's shared
// context. After any of those, the next attempt over a relay waits for 30 times retry_max.
package delivery
