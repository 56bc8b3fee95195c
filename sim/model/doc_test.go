// Package model drives real nodes and a real broker with seeded random
// operations, on disks that lose power, and compares what they deliver with a
// simple model. It has only tests. docs/simulation.md says how to run them and
// what the model allows to be lost, and mix_test.go lists the operations.
//
// # Power cuts
//
// A power cut may drop each create, rename and removal whose folder was not
// synced. It may give each file that was not synced its old size, its new one
// or one between, with any sector old or zero. Changes to one name keep their
// order. A rename is atomic, and lasts once either folder is synced. bbolt's
// commits are atomic.
//
// # What a node must do
//
//   - At every start, it has its ID, its peers without points, its watches, its
//     latest key, each record that it has confirmed and each preview that it
//     lists. It does not trust a peer that it evicted, queue a cancelled file, or
//     repair a database that nobody damaged.
//   - After a power cut, it holds each file that it gave a receipt for, and no
//     session secret that it has used.
//   - It deletes a watched file only when each destination has an exact copy or
//     has discarded it. It neither sends nor deletes an excluded file.
//   - Once it has cancelled a watched file, it neither queues that again nor deletes it. That
//     lapses with a chmod under --delete, a change of destinations, damage, or lost records at
//     either end. It is not required of a watch that the owner sets, or on a failing disk.
//   - It dials through its proxy all that no_proxy does not list, with the login.
//   - Once it has the roster, it puts a renamed member's files in the folder of the new name.
//   - It deletes from its inbox only when it has been asked to, and has given the
//     file to each consumer.
//   - It gives a consumer a batch whole and in one folder, and no file that it gave it before its
//     last backup or since.
//   - It lists each arrival and preview with its tags and the time at which it was
//     taken. A receiver that has lost its records need only keep a time from EXIF.
//   - When it wakes, it learns of a revocation before it sends, if the broker answers.
//   - It answers each command from afar, and runs none twice.
//   - It always keeps within its allowance. It holds only files that were sent to
//     it, exactly or within their fidelity, and no unchanged original that nobody fetched.
//   - At the end, it has the owner's roster and settings, an empty queue and empty
//     --delete folders. Each file in its inbox is listed, also for --since and for
//     each consumer, and none is named as lost without cause. Unless it has lost
//     records or replaced another node, the owner's bill has just the files that it delivered.
//
// # Renames
//
// After a rename, the operator mends the settings that send to the old name, and backs the owner
// up. No member is renamed while another is revoked or removed, nor is a hub that is forwarded to.
//
// # The end of an episode
//
// All mishaps stop, and each preview is fetched. A camera that sleeps goes on
// sleeping. The operator does only what the manual asks:
//
//   - sends a refused batch whole;
//   - takes a drive there and back, if it has taken a preview's original;
//   - fetches or discards again what still waits after a node was put back;
//   - cancels an offer that was discarded, cancelled or dropped before its sender was put back or restored;
//   - gives a member its settings again, if both it and the owner have lost them.
//
// # What each sync is for
//
// The flag -drop makes one sync do nothing, and -v lists the syncs:
//
//	go test ./sim/model -failfast -long -drop spool/draft.go:178
//
// edged 0.2.0 synced in 21 places, beside bbolt's own. Without any one of them,
// that release's run failed within its first 120 episodes. The syncs that were
// added since have not been tried in this way. Without the sync of
//
//   - a spool file, the spool after its rename, or the spool at a start, a queued file is lost;
//   - the spool after a removal, a cancelled file is back;
//   - a staged file, a file is cut;
//   - staging/ before a receipt or at a start, a new folder of the inbox, or that
//     folder after the rename, a file has a receipt and is not in the inbox;
//   - staging/ when a reader has taken that folder, a file arrives twice;
//   - a new data folder's parent, the data folder when the database is made, or a
//     replaced file's content, the keys are lost;
//   - the parent of an empty folder that is there already, or a block of the second
//     copy, also at a start after a kill, a repair evicts honest peers;
//   - a replaced file's folder, or the mark that the copy is behind, a repair trusts an evicted peer;
//   - the data folder in a restore, before the old database is set aside and after
//     its copy is removed, the restore is taken for damage;
//   - the data folder after a compaction, a commit is undone;
//   - a session secret, a used key is back.
//
// edgectl also syncs a backup and a drive before it says that it has written
// them. Neither changes the data folder, and files on a drive stay queued.
package model
