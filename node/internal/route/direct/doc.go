// Package direct connects a node to its peers, by gRPC over pinned TLS. It dials
// when asked, closes what is idle, stays connected to peers that cannot dial
// back, gives up a connection that makes no progress, and notices when two
// running nodes share one ID.
//
// docs/protocol.md describes the handshake. The client sends its request right behind its HTTP/2
// preface, without waiting for the server's settings. The server sends those only when it has the client's.
//
// # Dialling
//
// A node dials a peer once when it starts or the peer is added, if it has an address. While it has
// a file and no connection, it backs off from retry_min to retry_max, or to eight times that if it
// is being refused. After a connection that did work, it dials again at once. If the peer's hello
// says stay_connected, it keeps the connection and dials again when that is lost.
//
// If a resumed handshake fails for any reason, the dialler makes a full one at once. A ticket has
// no age limit. Each end syncs the new one over the old before the connection is used, and gives up
// a resumed connection if it cannot. After two full handshakes in a row, a dialler offers its
// ticket only every 16th time.
//
// # Keepalives
//
// TCP's keepalives are off, and all times are intervals of the monotonic clock. A node sends a
// Keepalive that asks for an answer when an idle connection has been silent for the keepalive
// setting, or one with work for a third of progress_timeout. It closes a connection with work after
// progress_timeout of silence, and an idle one after keepalive more.
//
// A NAT may have forgotten a connection that has been silent for 15 s. So before a file goes over
// one, the node asks for an answer, and connects anew unless a byte comes within 5 s and three
// round trips. The connection to a broker is checked in the same way.
//
// While data is coming in, a node that has written nothing for a third of progress_timeout sends a
// Keepalive unasked, because the peer's question may be stuck behind that data.
//
// # Pacing
//
// A sender keeps little waiting below the message that it is writing, so that the next message can
// be an urgent one. A message holds about half a second of the measured rate, from 4 KiB to 160
// KiB. The kernel holds at most 16 KiB and one TLS record unsent, by TCP_NOTSENT_LOWAT.
//
// A modem or a proxy may take far more than it passes on, and a cut loses all that. The allowance
// counts the loss, which can be the whole window of 1 MiB on the first connection after a start.
// Two rules bound it from then on:
//
//   - After a failed attempt at a file, or a restart, messages start at 4 KiB and grow to an eighth
//     of what the connection has been given.
//   - If the last connection failed within a minute, the next one limits its unconfirmed bytes for
//     its first minute. A probe follows each quarter of that window, and its echo confirms all
//     before it. The window starts at 8 KiB, and grows while echoes are less than 250 ms later than
//     the fastest.
//
// TestFilesCrossAProxy in package daemon prints what such a link costs.
//
// # Clones
//
// When connections of two instances of one ID are open, the node sends a probe on each, and no
// files on either. If the older connection ends or stays silent for 3 s, the peer has restarted,
// and that connection is closed. If both echo the probe, or an instance connects again after a
// later one has, they are clones. Clones stay connected, and are told what they are in hellos and
// keepalives. That ends progress_timeout after two instances were last connected.
package direct
