// Package broker is all that a fleet knows of NATS: the subjects and streams,
// who may use which, the servers' configuration, and a connection. It moves
// bytes that others have sealed and signed, and vouches for none of them.
//
// Streams are read by direct gets, prompted by a notification. Unlike consumers
// these keep no state on the servers, and a permission can confine them.
package broker

import (
	"fmt"

	"github.com/edged/edged/crypto/identity"
)

// MaxMessage is the most bytes in an envelope or a value.
const MaxMessage = 128 << 10

// A Bucket is a key-value bucket.
type Bucket string

// The buckets of a fleet. Keys has one of its own because every member follows
// Roster, and a key is of use only to those who send to its owner.
const (
	Roster Bucket = "roster" // the owner's records, and each member's eviction notice
	Keys   Bucket = "keys"   // each member's sealing key, under its ID
	Health Bucket = "health" // each member's latest report, under its ID; only the owner reads it
)

// NoticePrefix and a member's ID make the key of its notice in Roster.
const NoticePrefix = "notice."

func (b Bucket) stream() string { return "KV_" + string(b) }

func (b Bucket) subject(key string) string { return "$KV." + string(b) + "." + key }

// A Class is a kind of envelope that one member may leave for another. Each has its own
// quota, so that answers pass when files have filled theirs.
type Class string

// The classes.
const (
	Files   Class = "f"
	Answers Class = "a"
)

const (
	joinSubject = "knock"
	directGet   = "$JS.API.DIRECT.GET."

	// intake comes before the subject of whatever is written to a stream, which
	// drops it again. Permissions do not cover the subject that a request names for
	// its reply, so a member could have the server write anywhere. But no reply may
	// go under $JS, and this is the one part of $JS that a stream may listen to.
	intake = "$JS.EVENT.EDGED."
)

// The functions below take IDs as text, which may also be a wildcard or a template.

func mailbox(to string) string { return "mail_" + to }

func mailSubject(to, from string, class Class) string {
	return fmt.Sprintf("mail.%s.%s.%s", to, from, class)
}

// newsSubject is where a stream tells of each message that it stores.
func newsSubject(stream string) string { return "news." + stream + ".>" }

// electionSubject is where a stream tells that another server now leads it.
func electionSubject(stream string) string {
	return "$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED." + stream
}

func inboxPrefix(user string) string { return "in." + user }

// A Source is a stream that can be followed.
type Source struct {
	// Recheck, if set, has Follow ask for new entries though none was announced.
	Recheck <-chan struct{}
	// Room, if set, returns about how many bytes may be read next. At 0, Follow ends with ErrUnwanted.
	Room func() int64

	stream string
	prefix string // of its subjects
	filter string // if set, only entries with such a subject are read

	emptied  bool   // its reader discards what it has read
	writable string // if set, a subject that the reader may write to, and Follow begins with a glance
}

// GlancedAtBy returns a Source that costs a member few bytes, but does not tell it the date.
func (s Source) GlancedAtBy(member identity.ID) Source {
	if s.writable = s.prefix + NoticePrefix + member.String(); s.emptied {
		s.writable = s.prefix + member.String() + "." + string(Answers)
	}
	return s
}

// Source returns the bucket's changes. An entry's Key is the key that changed.
func (b Bucket) Source() Source { return Source{stream: b.stream(), prefix: b.subject("")} }

// Mailbox returns the envelopes for a member. An entry's Key begins with the writer's ID.
func Mailbox(id identity.ID) Source {
	return Source{stream: mailbox(id.String()), prefix: "mail." + id.String() + ".", emptied: true}
}

// Only returns those of a mailbox's envelopes that have a class.
func (s Source) Only(class Class) Source {
	s.filter = s.prefix + "*." + string(class)
	return s
}

// query completes a direct get.
func (s Source) query(fields string, args ...any) []byte {
	if s.filter != "" {
		fields, args = fields+`,"next_by_subj":%q`, append(args, s.filter)
	}
	return fmt.Appendf(nil, "{"+fields+"}", args...)
}

// memberRights lists the subjects that a member may use.
func memberRights(id string) (publish, subscribe []string) {
	publish = []string{
		intake + mailSubject("*", id, Files),
		intake + mailSubject("*", id, Answers),
		intake + Keys.subject(id),
		intake + Health.subject(id),
		intake + Roster.subject(NoticePrefix+id),
		directGet + Keys.stream() + ".>",
		directGet + Roster.stream() + ".>",
		"$JS.API.INFO",
		"$JS.API.STREAM.PURGE." + mailbox(id),
	}
	subscribe = []string{inboxPrefix(id) + ".>"}
	for _, stream := range []string{Roster.stream(), mailbox(id)} {
		publish = append(publish, directGet+stream, "$JS.API.STREAM.INFO."+stream)
		subscribe = append(subscribe, newsSubject(stream), electionSubject(stream))
	}
	return publish, subscribe
}
