// Package fleet lets one owner enrol, group and revoke many gateways through
// NATS JetStream, and relays files between those that cannot dial each other.
// The broker is trusted with nothing. docs/protocol.md describes how.
//
// A node that belongs to no fleet runs nothing from here.
//
// # Invitations for many gateways
//
// The owner counts an invitation's uses in the commit that admits a member, and never believes in
// fewer than the roster shows. The roster's policy records the last 64 invitations that were
// withdrawn. A restored owner therefore learns both from the broker.
//
// An application has a number that is random for each start. If a member applies again under
// another number, it is refused for progress_timeout. Once the member has reported its health it is
// refused for good, because the applicant must then be a copy.
//
// # Following the broker
//
// A member's place in a stream is an entry's number and the time at which the server stored it. If
// the stream has a later entry under that number or an earlier one, the broker was restored from a
// copy, and the member reads from the start.
//
// A member that connects reads the roster's last entry again. If that has the number and the time
// of its own place, nothing has changed. Otherwise, or if the entry is large, it asks for the
// stream's description. It reads its mailbox without asking first.
//
// In a cluster, any server may answer a read, and may lag. So the member also asks the stream's
// leader for its last number. It writes on a condition that never holds, and the refusal gives that
// number.
package fleet
