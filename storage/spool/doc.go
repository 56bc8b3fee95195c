// Package spool keeps the originals of queued files, encrypted. Each entry
// carries its own queue record, so the queue can be rebuilt from the folder.
//
// Small entries that come together share a file, and so one sync.
// Those are entries of under 64 KiB for the same peers. Their file stays until the last of them is
// settled, and until then the database says which are.
//
// The outbox indexes the spool in the database, with the names encrypted, and each start checks
// that index against the folder. For more than 256 entries, a start only compares the files' names
// with a stored sum, and reads the ends of a 256th of them. It reads all if the names differ, if
// one is damaged, or while a file is lost. A file costs a vital record only once something has
// happened to it that its entry here cannot say, such as being relayed.
//
// # Layout
//
// A spool file is one or more entries, and is read from its end. Damage to one entry costs no
// other.
//
// An entry starts with the original in chunks of 64 KiB, each sealed by XChaCha20-Poly1305 under
// the entry's own random key. A chunk's nonce is its number in 8 big-endian bytes, a byte that is 1
// for the last chunk, and zeros. The last chunk is never full.
//
// Then come the entry's key, its size in 8 bytes and its queue record, all wrapped by the store
// key; the length of that in 4 bytes; and the line "edged spool v1". The wrapping's label is that
// line and the file's name.
//
// The reserve moves into the spool while it holds an entry. The entry lies at its start, and the
// file ends in the 8-byte offset of the entry's end and the line "edged reserve v1".
package spool
