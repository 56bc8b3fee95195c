// Package db holds a node's keys and records in bbolt, and locks the data folder.
//
// Concurrent updates share one commit. Every value carries a checksum, and
// vital buckets have a second copy from which a damaged database is rebuilt.
//
// docs/storage.md says when damage is found, and what a repair keeps.
//
// # The database
//
// Buckets are named vital/… if they are in the second copy, and plain/… if not. Each value ends in
// the CRC-32C of its bucket's name, its key and itself. The bucket vital/node holds "version" and
// "keys". The keys are the Ed25519 seed, the store key, and the counter and seed of the current and
// the previous sealing key. With a passphrase they are wrapped under scrypt, with N = 2¹⁵, r = 8, p
// = 3 and a 16-byte salt.
//
// In all stored formats, integers are big-endian unless they are varints. To wrap is to write a
// random 24-byte nonce and then XChaCha20-Poly1305, with a label as associated data.
//
// A commit takes two syncs, and a third if it changes a vital record. A start's number, the byte
// counters and the times when peers were last seen go with commits that are made anyway, and
// otherwise at the next full minute, flush or stop. A start syncs the database and its copy, unless
// the lock file's length says that the last run stopped cleanly.
//
// # The second copy and backups
//
// Both are the line "edged records v2" and then blocks. A block is a header and records. A record
// is a bucket, a key and a value, each after a varint of its length plus one, and a zero in place
// of the value deletes. After damage, a reader goes on at the next header whose checksum is right.
// The header is:
//
//	4 bytes  the length of the records
//	4 bytes  their CRC-32C
//	1 byte   1 for one record of the snapshot, 2 for the snapshot's end, 3 for a commit
//	4 bytes  how many commits since the snapshot changed a peer, a watch or an invitation
//	4 bytes  the CRC-32C of the header so far
//
// The count lets a reader tell whether a lost block changed a record that grants something. If the
// copy cannot follow such a change, the empty file edged.copy.behind says so, and if that cannot be
// made either, the change fails.
//
// In the copy, the snapshot's end and each commit also hold the database's count of commits, the
// size at which the copy is rewritten, and where its next slice begins. So a start needs only the
// last block to go on appending. The copy is rewritten when it is damaged or behind, when a key
// changes, after a compaction, and when it has grown by its snapshot's size plus 256 KiB.
//
// A backup is a snapshot alone, and is written while commits go on. Version 1 is still read. Its
// header is the first 8 bytes, and its first block is the whole snapshot.
//
// # Checks and repairs
//
// A slice is 512 KiB, or a 256th of the file if that is more. Only a check of everything is sure to
// notice that the list of free pages names a page that is in use. Until then a commit may write
// over that page, and the repair treats it as any damaged one.
//
// A repair finds the records below a damaged branch page as long as the list of free pages is
// intact. It does not search free pages, because they hold deleted records. A repair and a restore
// both start a new epoch of transfer IDs and a new sealing key, so peers need no change. A failure
// to map the grown file stops the daemon as damage does.
//
// Files in the inbox whose records are lost are listed again from the folder, and the batches among
// them are known by their manifests.
//
// # Size and memory
//
// When more than half of the file, and at least 2 MiB, is free pages, the records are written to a
// new file that replaces it by one rename. The same happens when the file has doubled in one run
// and is past 170 MiB, or 21 MiB on 32 bits, so that it gets a larger mapping. Commits wait
// meanwhile, and reads go on. The new file may use the room of min_free. If there is no room even
// so, the old file stays in use, and the next try comes 1,000 commits later.
//
// Checks, copies, backups and repairs stream the database, and mapped pages go back to the kernel
// after about every 4 MiB that is read. So its size does not count toward the daemon's memory.
package db
