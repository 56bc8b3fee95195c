// Package message carries the small messages that belong to no transfer:
// eviction notices, health, settings and commands. Each is signed and has a serial,
// and replaces the one before it. It is stored at both ends, and sent over any route
// until it is confirmed. The route seals it.
//
// # Confirmations
//
// A listener confirms a message under the topic "TOPIC held v1", with the first 16 bytes of the
// message's SHA-256. For an eviction notice, or if it holds another message, it answers with the
// whole of what it holds. A signer that is shown a later message of its own has been restored, and
// signs again above that serial. Settings carry the files that they are the sum of, each with a
// revision, so a restored owner first takes the later files from what it is shown.
//
// # When each topic is sent
//
//   - A notice goes when it changes and on each new link, and with back-off until it is confirmed.
//     Leaving an accusation out withdraws it, but undoes no eviction.
//   - Health goes over connections that are there anyway: twice at most on a direct link, or once
//     and unconfirmed through the broker.
//   - A call goes once for each silence, and is not confirmed through the broker. The member
//     answers with a new health report.
//   - Settings go to a member that has sent health, with back-off until they are confirmed, but not
//     while its mailbox holds a copy. Empty ones answer a report that says awaits_settings.
//   - Fetch, gone, commands and answers are repeated as settings are. Commands go only to a member
//     whose health has an incarnation, or from an admin to the owner.
//
// # Fetches and discards
//
// A fetch lists all the offers that its signer wants, and those that it has discarded. The sender
// acts only on offers that it queued for that very peer. It lists in gone the other offers, the
// discarded ones, and each whose original it has dropped, lost or given to another peer, and sends
// the next such list when the last is confirmed. The receiver forgets a discard only then, so a
// sender that does not know the field acts on it once it is upgraded. If a listed offer has come
// back to the receiver by the time of the confirmation, its preview is sent again. Both kinds of
// list are confirmed only once they are acted on, so a listener whose disk fails hears them again.
//
// # Commands
//
// A Commands message holds all of a desk's commands that the listener has yet to answer, and each
// is up to four calls of the admin API. The listener runs one only if its number is above all
// earlier ones from that desk, its incarnation is the listener's, and its count of starts is not
// above the listener's. The incarnation is 32 bits made from the database's epoch, the ctime of the
// file "id" and the member's invitation.
//
// A desk learns the incarnation and the count from reports and answers, and never changes them in a
// command that has them. An admin gets no reports, so its first command has neither. That command
// is not run, and is sent again with what the answer says.
package message
