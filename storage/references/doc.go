// Package references keeps what has been learnt from each source's earlier
// files, for one direction of a node. It is a cache: bounded in memory and on
// disk, encrypted there, and safe to lose.
//
// # When it writes
//
// A source is written a second after it first changes in a run, then at most every ten minutes, and
// at a stop or a flush, be that the node's own or the sender's. Only the node's own flush syncs it.
// In between it stays in memory that the codec is not using, up to 48 MiB, and is written early
// only if that runs short. A scene that is too large for that is written for each picture. When the
// disk's limit is reached, the sources that were used longest ago go first.
//
// # Layout
//
// A source has at most two reference files, and one more file for each large scene.
//
// A reference file is named PEER.SOURCE.ROLE.ID, and then .NAME for each scene that has its own
// file. It is the line "edged references v1" and the codec's marshalled reference, wrapped by the
// store key under that line, the peer and the source.
//
// A scene file is named PEER.SOURCE.scene.NAME. It is the line "edged scene v1" and then chunks.
// Each chunk follows its length in 4 bytes, and is wrapped by the store key under that line, the
// peer, the source, the name and its number.
package references
