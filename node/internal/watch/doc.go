// Package watch queues the files that appear in watched folders, once they have
// stopped changing, and can delete them when every destination has them. It also
// polls cameras that offer only a snapshot over HTTP.
//
// docs/storage.md has the waits, the skipped names and the steps of a deletion. These are the rules
// that it leaves out.
//
// # Scans
//
// Every file is looked at in each watch_rescan, and when events were lost. Memory holds 4,096 files
// or an eighth of the folder, whichever is more. At most 2,048 transfers of a folder are queued at
// a time, and a peer that is away holds up no other. On a disk with less than min_free, a watch
// that deletes still queues a few files at a time, smallest first.
//
// A start, and a flush before the first rescan, pass over most sent files of a large folder, as
// checklist.go describes. The slice that they look at has 480 files, or a 256th if that is more. If
// more than 16 of the files that were looked at have changed, all are looked at at once. A file
// that waits in the queue is not read again at a start, except once after a power cut.
//
// # Records
//
// The database keeps the hash of each file that was taken and is still there. The records of a
// folder or mount point that shows no files at all are kept, because its card may come back. Cards
// with the same names may take turns in a slot, so a file with the bytes and times of one in the
// history is not sent again. A file is taken again if its spool entry is damaged, or if a restored
// peer lacks it.
//
// A deletion needs receipts that came after the watch took the file. If the file has lain there
// unchanged since the daemon started, any receipt since that start counts.
//
// A cancel is written to the file's record before its transfer leaves the queue. If that cannot be
// done, a watch that deletes learns of the cancel from the transfer, and records it then.
//
// A forwarded file is known by its content and the end of its name, among the last 50,000 that were
// sent. So a chain of nodes forwards every file, and one node is enough to stop a ring.
//
// # Kept snapshots
//
// A file in snapshots/ is the line "edged snapshot v1", and then a line of JSON and the picture,
// wrapped by the store key under that first line. The JSON has the picture's name and time, and the
// destinations that it has been queued for.
package watch
